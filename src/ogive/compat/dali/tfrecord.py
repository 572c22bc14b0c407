"""The descriptions of features that `fn.readers.tfrecord` takes."""

from collections.abc import Sequence
from typing import Any

from ogive.compat.dali._errors import Refused
from ogive.compat.dali._errors import missing_from as _missing_from

__all__ = ["Feature", "FixedLenFeature", "VarLenFeature", "float32", "int64", "string"]

int64, string, float32 = range(3)
_DTYPES = {int64: "int64", string: "bytes", float32: "float32"}


class Feature(dict[str, Any]):
    """A feature, as `ogive.fn.readers.tfrecord` describes one."""


def FixedLenFeature(shape: Sequence[int], dtype: int, default_value: Any, /) -> Feature:
    """Describe a feature of one shape. A record that lacks it gets `default_value`."""
    return Feature(dtype=_named(dtype), shape=shape, default=default_value)


def VarLenFeature(*arguments: Any) -> Feature:
    """Describe a feature whose first length varies. It is empty in a record that lacks it.

    The arguments are `(dtype, default_value)` or `(partial_shape, dtype, default_value)`, where
    `partial_shape` has the other lengths. As in DALI, `default_value` has no effect.
    """
    if len(arguments) not in (2, 3):
        raise Refused("VarLenFeature takes an optional partial shape, a type and a default value")
    others, dtype = arguments[0] if len(arguments) == 3 else (), arguments[-2]
    return Feature(
        dtype=_named(dtype), shape=[-1, *others], default="" if dtype == string else None
    )


def _named(dtype: Any) -> str:
    if not isinstance(dtype, int) or dtype not in _DTYPES:
        raise Refused(f"a feature's type is tfrecord.int64, float32 or string, not {dtype!r}")
    return _DTYPES[dtype]


__getattr__ = _missing_from("dali.tfrecord")
