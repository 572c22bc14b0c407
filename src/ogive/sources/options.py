"""The arguments of `open` that readers need, and checks of its arguments."""

from dataclasses import dataclass, field, replace
from numbers import Integral, Real

import numpy as np

from ogive.core.checks import choice, flag, whole
from ogive.core.errors import ArgumentError
from ogive.sources.faults import note

COLORS = ("rgb", "gray", "unchanged")
_HIGHEST_RATE = 10_000_000


@dataclass(frozen=True)
class Options:
    color: str = "rgb"
    nodata: float | None = None
    """The missing value of every sample that has no tag of its own in use."""
    use_tags: bool = True
    """Whether a file's nodata tag is honoured."""
    orient: bool = True
    """Whether an image is turned as its EXIF orientation says."""
    sample_rate: int | None = None
    """The rate to which audio is resampled."""
    mono: bool = False
    """Whether the channels of audio are averaged."""
    _noted: dict[str, object] = field(default_factory=dict, compare=False, repr=False)

    def note_once(self, path: str, remark: str) -> None:
        """Remark on the first file of a dataset that calls for it, not on each and every pass."""
        mine = object()
        if self._noted.setdefault(remark, mine) is mine:
            note(f"{path} {remark}")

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
