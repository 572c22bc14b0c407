"""How a call wants its data read."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from ogive.core.axes import Axes, without_dimensions
from ogive.core.errors import ArgumentError
from ogive.core.record import Record


# `torch.compile` traces its construction, and torch 2.11 cannot follow that of a plain `Record`.
@dataclass(frozen=True, kw_only=True)
class InputSpec(Record):
    """The first nine are the caller's own values, which each kind of input checks for itself."""

    axis: Any = None
    per: Any = None
    dim: Any = None
    layout: Any = None
    where: Any = None
    weights: Any = None
    by: Any = None
    equal_samples: bool = False
    client: Any = None
    indexed: bool = False
    """Whether the positions of values are wanted, which only one array in memory has."""
    nodata: float | None = None
    memory: int = 1 << 30

    @property
    def is_plain(self) -> bool:
        """Whether at most `axis` is set."""
        return self.per is self.layout is None and self.only_names_axes

    @property
    def only_names_axes(self) -> bool:
        """Whether at most `axis`, `per` and `layout` are set.

        The shortcuts decline all else, so add new fields here.
        """
        unset = self.dim is self.client is self.nodata is None
        alone = self.where is self.weights is self.by is None
        return unset and alone and self.equal_samples is False and not self.indexed

    @property
    def weighs_or_groups(self) -> bool:
        return self.equal_samples or not (self.weights is self.by is None)

    def check_dim(self) -> None:
        if self.dim is not None and not (self.axis is self.per is None):
            other = "per" if self.axis is None else "axis"
            raise ArgumentError(f"give dim (the dimensions to reduce) or {other}, not both")

    def axes(self, own_layout: str | None = None) -> Axes:
        """Check `axis`, `per` and `layout`, against the layout that the data brings."""
        if self.dim is not None:  # Data that has named dimensions has replaced it by now.
            raise without_dimensions("the data")
        return Axes.parse(self.axis, self.per, self.layout, own_layout)

    def cached_axes(self, own_layout: str | None = None) -> Axes:
        """The same, but quicker. `torch.compile` warns if it traces a cache, so it takes `axes`."""
        given = self.axis, self.per, self.layout, own_layout
        if self.dim is None and all(map(_is_key, given)):
            return _cached_axes(*given)
        return self.axes(own_layout)


_cached_axes = lru_cache(maxsize=64)(Axes.parse)
_EXACT = frozenset({int, str, type(None)})


def _is_key(value: object) -> bool:
    """Tell whether a value may be a cache's key. True and 1.0 are no axes, though they equal 1."""
    return type(value) in _EXACT or (type(value) is tuple and _EXACT.issuperset(map(type, value)))
