"""Building HTML as a tree, so that no name in the data can be taken for markup."""

from collections.abc import Iterable, Sequence
from typing import TypeAlias
from xml.etree.ElementTree import Element

from ogive.stats.display.cells import printable

Child: TypeAlias = Element | str | None


def tag(name: str, /, *children: Child, **attributes: object) -> Element:
    """Return an element. `"p.a.b"` has two classes, and `aria_label` stands for `aria-label`."""
    name, *classes = name.split(".")
    element = Element(name, {k.replace("_", "-"): printable(str(v)) for k, v in attributes.items()})
    if classes := [x for x in classes if x]:
        element.set("class", " ".join(classes))
    for child in children:
        if isinstance(child, Element):
            element.append(child)
        elif child and len(element):
            element[-1].tail = (element[-1].tail or "") + printable(child)
        elif child:
            element.text = (element.text or "") + printable(child)
    return element


def table(headers: Sequence[str], rows: Iterable[Sequence[Child]]) -> Element:
    """Return a table that scrolls where it does not fit. Each row's first cell heads it."""
    head = tag("thead", tag("tr", *(tag("th", text, scope="col") for text in headers)))
    body = [
        tag("tr", tag("th", tag("b", first), scope="row"), *(tag("td", x) for x in rest))
        for first, *rest in rows
    ]
    return tag("div.scroll", tag("table", head, tag("tbody", *body)), tabindex=0)


def section(key: str, title: str, *children: Child) -> Element:
    return tag("section", tag("h2", title), *children, id=key)


def remark(text: str) -> Element | None:
    return tag("p.remark", text) if text else None


def percent(fraction: float) -> str:
    """Return a place or length on the page."""
    return f"{100 * min(max(fraction, 0), 1):.1f}%"


def share(part: int, whole: int) -> str:
    """Return a percentage that is 0 or 100 only if it is exactly so."""
    value = 100 * int(part) / max(int(whole), 1)
    if 0 < value < 0.1 or 99.9 < value < 100:
        return "<0.1%" if value < 1 else ">99.9%"
    return f"{value:.3g}%" if value >= 1 else f"{value:.1g}%"
