"""The layouts of the plain arrays that eager calls have returned.

An array has nowhere to carry a layout. Without this, the next operator would read channels-first
pixels as channels-last, or a spectrogram's time as its frequency.
"""

import weakref
from functools import partial
from typing import Any

_ASSUMED = frozenset({"", "HW", "HWC", "FHWC", "DHWC", "FDHWC", "t", "tC", "ft"})
"""What operators take an array without a layout to have."""

_known: dict[int, tuple[Any, str, tuple[int, ...]]] = {}
"""By the array's id: a weak reference that deletes the entry, the layout, and the shape."""


def remember(array: Any, layout: str) -> None:
    if layout not in _ASSUMED:
        reference = weakref.ref(array, partial(_known.pop, id(array)))
        _known[id(array)] = reference, layout, tuple(array.shape)


def recalled(array: Any) -> str:
    """Return the layout with which an eager call returned this very array, if it was unusual."""
    _, layout, shape = _known.get(id(array), (None, "", ()))
    return layout if layout and tuple(array.shape) == shape else ""
