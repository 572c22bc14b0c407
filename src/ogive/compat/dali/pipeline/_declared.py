"""The options `output_dtype`, `output_ndim` and `output_layout`, which outputs must agree with."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from ogive.compat.dali._errors import Refused
from ogive.compat.dali._values import DALIDataType
from ogive.compat.dali.tensors import _TensorList

DECLARING: dict[str, Callable[[_TensorList], Any]] = {
    "output_dtype": lambda x: x.dtype,
    "output_layout": lambda x: x.layout(),
    "output_ndim": lambda x: x.ndim(),
}


def declarations(options: Mapping[str, Any], count: int) -> list[tuple[str, int, Any]]:
    """Return the option, the output's index and the value of each declaration."""
    found = []
    for name in DECLARING:
        given = options.get(name)
        values = given if isinstance(given, list | tuple) else [given] * count
        if len(values) != count:
            raise Refused(f"Pipeline: {name} has {len(values)} entries for {count} outputs")
        unset = None, "", DALIDataType.NO_TYPE
        found += [(name, i, x) for i, x in enumerate(values) if x not in unset]
    return found


def check(declared: Sequence[tuple[str, int, Any]], outputs: Sequence[_TensorList]) -> None:
    for name, index, wanted in declared:
        if (found := DECLARING[name](outputs[index])) != wanted:
            raise Refused(f"run: {name} is {wanted} for output {index}, which has {found}")
