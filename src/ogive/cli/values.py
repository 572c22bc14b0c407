"""Parsing the values of flags. The library checks their ranges."""

from collections.abc import Sequence
from typing import Literal

from ogive.core.errors import ArgumentError


def levels(texts: Sequence[str]) -> list[float]:
    """Return the levels of every `-q`, in order, each once."""
    found = []
    for text in ",".join(texts).split(",") if texts else ():
        try:
            found.append(float(text))
        except ValueError:
            raise ArgumentError(
                f"-q takes levels from 0 to 1, such as 0.01,0.5, not {text!r}"
            ) from None
    return list(dict.fromkeys(found))


def per(text: str | None) -> int | Literal["C", "auto"] | None:
    if text is None:
        return "auto"
    if text.lower() == "none":
        return None
    try:
        return "C" if text.upper() == "C" else int(text)
    except ValueError:
        raise ArgumentError(f"--per takes C, an axis number or none, not {text!r}") from None


def once(flag: str, texts: Sequence[str] | None) -> str | None:
    """Refuse a repeat of a flag that would seem to combine its values, as `--by` does."""
    if texts and len(set(texts)) > 1:
        raise ArgumentError(
            f"{flag} takes one column or path, but was given {len(texts)}; keep one"
        )
    return texts[0] if texts else None


def by(texts: Sequence[str]) -> str | list[str] | None:
    """Return the value of a lone `--by`, or a list of several, each once."""
    names = list(dict.fromkeys(texts))
    return names if len(names) > 1 else next(iter(names), None)


def nodata(text: str) -> float | Literal["auto"] | None:
    if text.lower() in ("auto", "none"):
        return "auto" if text.lower() == "auto" else None
    try:
        # An integer stays one: a float cannot hold every 64-bit value.
        return int(text) if text.lstrip("+-").isdecimal() else float(text)
    except ValueError:
        raise ArgumentError(f"--nodata takes a number, auto or none, not {text!r}") from None


def header(text: str | None) -> int | str | None:
    return int(text) if text is not None and text.isdecimal() else text
