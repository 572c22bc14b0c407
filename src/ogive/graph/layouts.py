"""Remembering the layouts of the arrays that eager calls return."""

import weakref
from functools import partial
from typing import Any

_ASSUMED_LAYOUTS = frozenset({"", "HW", "HWC", "FHWC", "DHWC", "FDHWC", "t", "tC", "ft"})
"""The layouts that operators assume by default, which need not be remembered."""

_layouts: dict[int, tuple[Any, str, tuple[int, ...]]] = {}
"""Maps an array's id to a weak reference that deletes the entry, its layout and its shape."""


def remember_layout(array: Any, layout: str) -> None:
    """Keep the layout of an array that an eager call returns, since it has no attribute for one.

    Otherwise the next operator would read channels-first pixels as channels-last, or a
    spectrogram's time axis as its frequency axis.
    """
    if layout not in _ASSUMED_LAYOUTS:
        reference = weakref.ref(array, partial(_layouts.pop, id(array)))
        _layouts[id(array)] = reference, layout, tuple(array.shape)


def remembered_layout(array: Any) -> str:
    """Return the layout that was remembered for this array object, or an empty string."""
    _, layout, shape = _layouts.get(id(array), (None, "", ()))
    return layout if layout and tuple(array.shape) == shape else ""
