"""`where`, `weights` and `by` as the caller gave them: rules that frames and files share."""

from collections.abc import Mapping, Sequence
from numbers import Number
from typing import Any

import numpy as np

from ogive.core.errors import ArgumentTypeError
from ogive.core.messages import argument
from ogive.inputs.companions import listed
from ogive.inputs.masks import listed_masks


def for_entries(where: Any, weights: Any, by: Any, keys: Sequence[Any]) -> list[dict[str, Any]]:
    """Return the three arguments for each entry of a collection.

    A dict's label or number is for a whole entry, so it becomes an array and names no column.
    """
    lists = {"where": listed_masks(where, keys)}
    for keyword, given, scalar in ("weights", weights, Number), ("by", by, Number | str):
        own = listed(keyword, given, keys)
        if isinstance(given, Mapping):
            own = [np.array(x) if isinstance(x, scalar) else x for x in own]
        lists[keyword] = own
    return [{key: own[i % len(own)] for key, own in lists.items()} for i in range(len(keys))]


def nonzero(numbers: Any) -> Any:
    """Return the mask that a named column or coordinate stands for. NaN is false."""
    return numbers if numbers.dtype == bool else (numbers != 0) & (numbers == numbers)


def refuse_expressions(**given: Any) -> None:
    """Raise for what Polars or pandas would evaluate against a table."""
    for keyword, value in given.items():
        for kind in map(type, value[:8] if isinstance(value, list | tuple) else [value]):
            is_theirs = kind.__module__.partition(".")[0] in ("polars", "pandas")
            if is_theirs and kind.__name__.endswith(("Expr", "Expression", "Grouper")):
                raise ArgumentTypeError(
                    argument(keyword) + f" is an expression ({kind.__name__}), which ogive does "
                    "not evaluate; give the name of a column, or the column that it computes"
                )
