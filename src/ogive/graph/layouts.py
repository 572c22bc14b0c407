"""The layouts of the plain arrays that eager calls have returned.

An array has no attribute for a layout, so it is kept here. Otherwise the next operator would read
channels-first pixels as channels-last, or a spectrogram's time axis as its frequency axis.
"""

import weakref
from functools import partial
from typing import Any

_ASSUMED = frozenset({"", "HW", "HWC", "FHWC", "DHWC", "FDHWC", "t", "tC", "ft"})
"""The layouts that operators assume by default, which need not be remembered."""

_known: dict[int, tuple[Any, str, tuple[int, ...]]] = {}
"""Maps an array's id to a weak reference that deletes the entry, its layout and its shape."""


def remember(array: Any, layout: str) -> None:
    if layout not in _ASSUMED:
        reference = weakref.ref(array, partial(_known.pop, id(array)))
        _known[id(array)] = reference, layout, tuple(array.shape)


def recalled(array: Any) -> str:
    """Return the layout that was remembered for this array object, or an empty string."""
    _, layout, shape = _known.get(id(array), (None, "", ()))
    return layout if layout and tuple(array.shape) == shape else ""
