"""`axis`, `per`, `dim` and `layout`: which axes of an array are kept."""

import operator
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ogive.core.errors import ArgumentError, ArgumentTypeError
from ogive.core.messages import alternatives, argument


class AxisError(ArgumentError, np.exceptions.AxisError):
    """An axis or index that the data does not have. Like NumPy's, it is an `IndexError` too."""

    def __init__(self, message: str, axis: int | None = None, ndim: int | None = None) -> None:
        super().__init__(message)
        self.args, self.axis, self.ndim = (message,), axis, ndim

    def __reduce__(self) -> tuple[object, ...]:
        # NumPy keeps `axis` and `ndim` in slots, which an exception's pickle would leave out.
        return type(self), (*self.args, self.axis, self.ndim), vars(self)


@dataclass(frozen=True)
class Axes:
    """The axes that a call names, which each array resolves by its own rank."""

    named: tuple[int, ...] = ()
    reduces: bool = False
    """Whether they are the axes to reduce, rather than those to keep."""
    layout: str | None = None
    names: tuple[str, ...] = field(default=(), kw_only=True)
    """The dimensions to keep, if each array names its own. They are then moved to the front."""
    _by_rank: dict[int, tuple[bool, ...]] = field(default_factory=dict, compare=False)

    @classmethod
    def parse(cls, axis: Any, per: Any, layout: Any, own_layout: str | None = None) -> "Axes":
        """Check a call's arguments; `own_layout` is the one that the data brings."""
        if axis is not None and per is not None:
            raise ArgumentError("give axis (the axes to reduce) or per (those to keep), not both")
        if layout is not None and (not isinstance(layout, str) or len(set(layout)) < len(layout)):
            raise ArgumentError(f'layout is a letter for each axis, like "NCHW", not {layout!r}')
        if layout is not None and own_layout not in (None, layout):
            raise ArgumentError(
                f"the data's layout is {own_layout}, not {layout}; leave layout out"
            )
        if axis is not None:
            return cls(tuple(_index("axis", x) for x in _items(axis)), True, layout)
        layout = own_layout if layout is None else layout
        named: list[int] = []
        for item in () if per is None else _items(per):
            named += _letters(item, layout) if isinstance(item, str) else [_index("per", item)]
        return cls(tuple(named), False, layout)

    @classmethod
    def for_batches(cls, per: Any, layout: Any) -> "Axes":
        """Like `parse`, but without a layout `per` may name dimensions of arrays yet to come."""
        names = _items(per)
        if layout is not None or not names or not all(isinstance(x, str) and x for x in names):
            return cls.parse(None, per, layout)
        return cls(tuple(range(len(names))), names=names)

    def kept(self, shape: tuple[int, ...], name: str = "the data") -> tuple[bool, ...]:
        """Return whether each axis of `shape` is kept."""
        ndim = len(shape)
        if ndim not in self._by_rank:
            self._by_rank[ndim] = self._resolve(shape, name)
        return self._by_rank[ndim]

    def _resolve(self, shape: tuple[int, ...], name: str) -> tuple[bool, ...]:
        ndim, keyword = len(shape), "axis" if self.reduces else "per"
        if self.layout is not None and len(self.layout) != ndim:
            raise AxisError(
                f"layout {self.layout} has {len(self.layout)} axes, but {name} has shape {shape}"
            )
        if not self.named:
            return (self.reduces,) * ndim
        # As in torch, a 0-d array may be reduced along axis 0 or -1.
        limit = max(ndim, self.reduces)
        for axis in self.named:
            if not -limit <= axis < limit:
                allowed = f"use {-limit} to {limit - 1}" if limit else "it has no axes"
                raise AxisError(
                    argument(keyword, axis)
                    + f" is out of range for {name}, of shape {shape}; {allowed}",
                    axis,
                    ndim,
                )
        chosen = {axis % limit for axis in self.named}
        if len(chosen) < len(self.named):
            raise AxisError(f"{keyword}={self.named} names an axis twice; name each once")
        return tuple((axis in chosen) != self.reduces for axis in range(ndim))


def dimension_names(dim: Any, dims: tuple[Hashable, ...]) -> tuple[Hashable, ...]:
    """Return the names that `dim` gives. As in xarray, `...` stands for all of `dims`."""
    return dims if dim is ... else tuple(dim) if isinstance(dim, set | frozenset) else _items(dim)


def positions_of(
    keyword: str, names: Sequence[Hashable], dims: tuple[Hashable, ...], name: str
) -> tuple[int, ...]:
    """Return the axis of each of `names` among the dimensions of the array called `name`."""
    for each in names:
        if not isinstance(each, Hashable) or each not in dims:
            raise AxisError(
                argument(keyword, each) + f" is not a dimension of {name}; use one of {dims}"
            )
    if len(set(names)) < len(names):
        raise AxisError(f"{keyword}={tuple(names)} names a dimension twice; name each once")
    return tuple(map(dims.index, names))


def without_dimensions(name: str) -> ArgumentError:
    return ArgumentError(
        f"dim names the dimensions of an xarray object, but {name} has no named dimensions; "
        "give axis (the axes to reduce) or per (those to keep)"
    )


def _items(value: Any) -> tuple[Any, ...]:
    return tuple(value) if isinstance(value, tuple | list) else (value,)


def _index(keyword: str, value: Any) -> int:
    if isinstance(value, bool) or not hasattr(value, "__index__") or getattr(value, "ndim", 0) > 0:
        also = ", or layout letters" if keyword == "per" else ""
        raise ArgumentTypeError(f"{keyword} is an int or a tuple of ints{also}, not {value!r}")
    return operator.index(value)


def _letters(letters: str, layout: str | None) -> list[int]:
    if layout is None:
        raise ArgumentError(
            argument("per", letters)
            + alternatives(
                " names axes by letter, but the data has no layout; "
                'give one, such as layout="NCHW", or give per as an axis number',
                " needs images, audio, video or tables; give an axis number",
            )
        )
    if not letters or not set(letters) <= set(layout):
        raise AxisError(f"per={letters!r} is not among the letters of layout {layout}")
    return [layout.index(letter) for letter in letters]
