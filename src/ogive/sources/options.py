"""The arguments of `open` that readers need, and checks of its arguments."""

from dataclasses import dataclass, field, replace
from numbers import Integral, Real
from typing import Literal

import numpy as np

from ogive.core.checks import choice, flag, whole
from ogive.core.errors import ArgumentError
from ogive.core.messages import argument
from ogive.sources.faults import note
from ogive.sources.filesystem import LOCAL, FileSystem

COLORS = ("rgb", "gray", "unchanged")
INDEX = "index"
"""The colour in which masks and labels are read: one channel as stored, without any palette."""
_HIGHEST_RATE = 10_000_000
WHITESPACE = r"\s+"
"""The delimiter that stands for any run of spaces and tabs, as in pandas."""
_DELIMITERS = {r"\t": "\t", "tab": "\t", "space": " ", "whitespace": WHITESPACE}


@dataclass(frozen=True)
class CsvOptions:
    """How CSV files are written. What is None is worked out from each file."""

    delimiter: str | None = None
    header: int | Literal["none"] | None = None
    """The row of names, counted from 0 without blank lines."""
    decimal: str | None = None
    quote: str | None = None
    """Empty if quotes are plain text."""

    @classmethod
    def checked(
        cls, delimiter: object, header: object, decimal: object, quote: object
    ) -> "CsvOptions":
        if not (decimal is None or (isinstance(decimal, str) and decimal in (".", ","))):
            raise ArgumentError(argument("decimal") + f" must be '.' or ',', not {decimal!r}")
        own = cls(_delimiter(delimiter), _header(header), decimal, _quote(quote))
        if own.quote and own.quote in (own.delimiter, own.decimal):
            raise ArgumentError(
                argument("quote") + f" must differ from the other marks, but two are {quote!r}"
            )
        return own


def _delimiter(value: object) -> str | None:
    if value is None:
        return None
    if isinstance(value, str):
        named = _DELIMITERS.get(value.lower(), value)
        if named == WHITESPACE or _is_symbol(named):
            return named
    raise ArgumentError(
        argument("delimiter")
        + " must be tab, space, whitespace or one ASCII character that is no letter or "
        f"digit, not {value!r}"
    )


def _header(value: object) -> int | Literal["none"] | None:
    if value is None:
        return None
    if _says_none(value):
        return "none"
    if isinstance(value, bool | np.bool_):
        return 0
    if isinstance(value, Integral) and int(value) >= 0:
        return int(value)
    raise ArgumentError(
        argument("header") + f" must be a row's number, from 0, or 'none', not {value!r}"
    )


def _quote(value: object) -> str | None:
    if value is None:
        return None
    if _says_none(value):
        return ""
    if isinstance(value, str) and (not value or (_is_symbol(value) and not value.isspace())):
        return value
    raise ArgumentError(
        argument("quote")
        + f" must be 'none' or one ASCII character that is no letter or digit, not {value!r}"
    )


def _says_none(value: object) -> bool:
    return (
        value is False or value is np.False_ or (isinstance(value, str) and value.lower() == "none")
    )


def _is_symbol(text: str) -> bool:
    return len(text) == 1 and text.isascii() and not text.isalnum() and text not in "\0\r\n"


@dataclass(frozen=True)
class Options:
    color: str = "rgb"
    nodata: float | None = None
    """The missing value of every sample.

    If `use_tags` is true, a file's own tag is used instead.
    """
    use_tags: bool = True
    """Whether a file's nodata tag is honoured."""
    orient: bool = True
    """Whether an image is turned as its EXIF orientation says."""
    sample_rate: int | None = None
    """The rate to which audio is resampled."""
    mono: bool = False
    """Whether the channels of audio are averaged."""
    csv: CsvOptions = CsvOptions()
    fs: FileSystem = LOCAL
    """Where the files are stored."""
    unmeasured: tuple[str, ...] = ()
    """The columns that `where`, `weights` or `by` name, which tables leave out without a note."""
    _noted: dict[str, object] = field(default_factory=dict, compare=False, repr=False)

    def note_once(self, path: str, remark: str, topic: str = "") -> None:
        """Log a note about the first file that needs it, and not again for other files or passes.

        Notes with the same `topic` count as one, although each may quote from its own file.
        """
        mine = object()
        if self._noted.setdefault(topic or remark, mine) is mine:
            note(f"{path} " + remark)

    @classmethod
    def checked(cls, color: str, nodata: object, sample_rate: object, mono: object) -> "Options":
        if isinstance(sample_rate, float | np.floating) and sample_rate.is_integer():
            sample_rate = int(sample_rate)
        rate = None if sample_rate is None else whole("sample_rate", sample_rate, 1, _HIGHEST_RATE)
        return replace(cls._of_values(color, nodata), sample_rate=rate, mono=flag("mono", mono))

    @classmethod
    def _of_values(cls, color: str, nodata: object) -> "Options":
        choice("color", color, COLORS)
        if isinstance(nodata, str) and nodata == "auto":
            return cls(color)
        if nodata is None:
            return cls(color, None, use_tags=False)
        if isinstance(nodata, bool) or not isinstance(nodata, Real):
            raise ArgumentError(f'nodata must be a number, "auto" or None, not {nodata!r}')
        # An integer stays one: a float cannot hold every 64-bit value.
        value = int(nodata) if isinstance(nodata, Integral) else float(nodata)
        return cls(color, value, use_tags=False)
