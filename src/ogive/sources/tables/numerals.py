"""How numbers, and the lack of one, are written in a CSV."""

import re
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

_WORDS = ["na", "n/a", "n.a.", "null", "none", "missing", "<na>", "#n/a", "#na", "#nv", "nan"]
_ERRORS = ["#DIV/0!", "#VALUE!", "#NUM!", "#REF!", "#NULL!"]
MISSING = sorted(
    {"", "-", "--", "?", ".", r"\N", "NaN", "-NaN", "-nan", *_ERRORS}
    | {spelt for word in _WORDS for spelt in (word, word.upper(), word.title())}
)
TRUE, FALSE = ["true", "True", "TRUE"], ["false", "False", "FALSE"]

_MINUS, _SPACES = "\u2212", " \u00a0\u202f"
_GAPS = _SPACES + "'\u2019"
_OTHER = {".": ",", ",": "."}


def _pattern(mark: str) -> str:
    gap = f"[{_OTHER[mark]}{_GAPS}]"
    lakhs = "|[1-9][0-9]?(?:,[0-9]{2})+,[0-9]{3}" * (mark == ".")
    grouped = f"[1-9][0-9]{{0,2}}(?:{gap}[0-9]{{3}})+{lakhs}"
    digits = f"(?:(?:{grouped}|[0-9]+)(?:[{mark}][0-9]*)?|[{mark}][0-9]+)(?:[eE][-+]?[0-9]+)?"
    return f"^(?:[-+{_MINUS}]?(?:{digits}|(?i:inf|infinity))|{'|'.join(TRUE + FALSE)})$"


_PATTERNS = {mark: _pattern(mark) for mark in _OTHER}
_NUMBER = re.compile("|".join(_PATTERNS.values()))


def is_number(cell: str) -> bool:
    return _NUMBER.match(cell) is not None


def trimmed(cells: Any) -> Any:
    """Return text without the spaces around it, and null where it stands for no value."""
    cells = pc.utf8_trim_whitespace(cells)
    return pc.if_else(pc.is_in(cells, pa.array(MISSING)), None, cells)


def misfit(cells: Any, mark: str) -> int | None:
    """Return the place of the first cell that is no number if `mark` is the decimal mark."""
    place: int = pc.index(pc.match_substring_regex(cells, _PATTERNS[mark]), False).as_py()
    return None if place < 0 else place


def first_with(cells: Any, characters: str) -> str | None:
    found = cells.filter(pc.match_substring_regex(cells, f"[{characters}]"))
    return str(found[0].as_py()) if len(found) else None


def plain(cells: Any, mark: str) -> Any:
    """Return numbers as Arrow's casts read them."""
    cells = pc.replace_substring_regex(cells, f"[{_OTHER[mark]}{_GAPS}]|^[+]", "")
    cells = pc.replace_substring(pc.replace_substring(cells, mark, "."), _MINUS, "-")
    for words, value in (TRUE, "1"), (FALSE, "0"):
        cells = pc.if_else(pc.is_in(cells, pa.array(words)), value, cells)
    return cells


def doubt(cell: str) -> str:
    mark = "comma" if "," in cell else "point"
    return (
        f"nothing tells whether the {mark} of {cell!r} marks decimals or thousands; save the file "
        "with commas between fields and points for decimals, or exclude the column"
    )
