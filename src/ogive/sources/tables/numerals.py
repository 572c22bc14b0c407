"""The ways in which a CSV may write numbers, booleans and missing values."""

import re
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from ogive.core.messages import argument

_WORDS = ["na", "n/a", "n.a.", "null", "none", "missing", "<na>", "#n/a", "#na", "#nv", "nan"]
_NANS = ["NaN", "-NaN", "-nan", "+nan", "-NAN", "nan(ind)", "-nan(ind)"]
_ERRORS = ["#DIV/0!", "#VALUE!", "#NUM!", "#REF!", "#NULL!"]
MISSING = sorted(
    {"", "-", "--", "?", ".", r"\N", *_NANS, *_ERRORS}
    | {spelt for word in _WORDS for spelt in (word, word.upper(), word.title())}
)
TRUE, FALSE = ["true", "True", "TRUE"], ["false", "False", "FALSE"]

_MINUS, _SPACES = "\u2212", " \u00a0\u202f"
_GAPS = _SPACES + "'\u2019"
OTHER = {".": ",", ",": "."}
_MISSING = pa.array(MISSING, pa.large_string())
_BOOLEANS = pa.array(TRUE + FALSE, pa.large_string())


def _pattern(mark: str, whole: bool) -> str:
    gap = f"[{OTHER[mark]}{_GAPS}]"
    lakhs = "|[1-9][0-9]?(?:,[0-9]{2})+,[0-9]{3}" * (mark == ".")
    grouped = f"(?:[1-9][0-9]{{0,2}}(?:{gap}[0-9]{{3}})+{lakhs})"
    fraction = f"(?:[{mark}][0-9]*)?"
    real = f"(?:[0-9]+{fraction}|[{mark}][0-9]+)(?:[eE][-+]?[0-9]+)?"
    digits = f"[0-9]+|{grouped}" if whole else f"{real}|{grouped}{fraction}|(?i:inf|infinity)"
    return f"^(?:[-+{_MINUS}]?(?:{digits})|{'|'.join(TRUE + FALSE)})$"


NUMBER = {mark: _pattern(mark, whole=False) for mark in OTHER}
"""For each decimal mark, the pattern of a number."""
WHOLE = {mark: _pattern(mark, whole=True) for mark in OTHER}
SHORT_INTEGER = "^-?[0-9]{1,15}$"
"""Float64 holds all of these."""
PLAIN = r"^-?[0-9]+(?:\.[0-9]*)?(?:[eE][-+]?[0-9]+)?$"
DECIMAL_POINT = r"^-?0\.|[0-9]{4}\.|\.(?:[0-9]{0,2}|[0-9]{4,})$|\..*[eE]"
"""Matches a plain number whose point cannot separate thousands."""
LONG = "(?:[0-9][^0-9]?){16}"
BOOLEAN = f"^(?:{'|'.join(TRUE + FALSE)})$"
SPACED = "^[0-9]{1,3}(?: [0-9]{3})+$"
"""Thousands that spaces separate, which could also be several numbers."""
_NUMBER = re.compile("|".join(NUMBER.values()))


def is_number(cell: str) -> bool:
    return _NUMBER.match(cell) is not None


def with_nulls(cells: Any) -> Any:
    """Turn the cells that spell a missing value into nulls.

    `cells` must be a newly computed array, with no offset and no nulls.
    """
    missing = pc.is_in(cells, _MISSING)
    if not missing.true_count:
        return cells
    buffers = [pc.invert(missing).buffers()[1], *cells.buffers()[1:]]
    return pa.Array.from_buffers(cells.type, len(cells), buffers)


def floats(cells: Any, mark: str | None) -> Any | None:
    """Cast cells to float64 with `mark` as the decimal mark, or return None if that fails.

    `cells` must be a newly computed array, with no offset.
    """
    valid, offsets, buffer = cells.buffers()
    data = buffer.to_pybytes()
    # A cast that fails is slow, so separators of thousands are looked for first.
    if any(x.encode() in data for x in ".,'" if x != mark):
        return None
    if mark == ",":
        buffers = [valid, offsets, pa.py_buffer(data.replace(b",", b"."))]
        cells = pa.Array.from_buffers(cells.type, len(cells), buffers)
    try:
        return cells.cast(pa.float64())
    except pa.ArrowInvalid:
        return None


def booleans(cells: Any) -> Any | None:
    """Return true and false as 1.0 and 0.0, or None if any cell is something else."""
    places = pc.index_in(cells, _BOOLEANS)
    if places.null_count > cells.null_count:
        return None
    return pc.less(places, len(TRUE)).cast(pa.float64())


def plain(cells: Any, mark: str) -> Any:
    """Rewrite numbers in the notation that Arrow can cast, without thousands separators."""
    odd = pc.match_substring_regex(cells, "[^-0-9.]" if mark == "." else "[^-0-9]").fill_null(False)
    some = pc.replace_substring_regex(cells.filter(odd), f"[{OTHER[mark]}{_GAPS}]|^[+]", "")
    some = pc.replace_substring(pc.replace_substring(some, mark, "."), _MINUS, "-")
    for words, value in (TRUE, "1"), (FALSE, "0"):
        some = pc.if_else(
            pc.is_in(some, pa.array(words, some.type)), pa.scalar(value, some.type), some
        )
    return pc.replace_with_mask(cells, odd, some)


def ambiguity(cell: str) -> str:
    """Return the reason to refuse a number such as 1.234, whose decimal mark is unknown."""
    name, mark = ("comma", ",") if "," in cell else ("point", ".")
    return (
        f"nothing tells whether the {name} of {cell!r} marks decimals or thousands; "
        + argument("decimal", mark)
        + " reads decimals, and "
        + argument("decimal", OTHER[mark])
        + " thousands"
    )
