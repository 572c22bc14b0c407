"""DALI's enumerations and scalar constants, and what ogive's operators take for them."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum
from typing import Any

import numpy as np

from ogive.compat.dali._errors import unsupported


class _Numbered(Enum):
    def __int__(self) -> int:
        return int(self.value)


class DALIDataType(_Numbered):
    NO_TYPE = -1
    UINT8, UINT16, UINT32, UINT64, INT8, INT16, INT32, INT64 = range(8)
    FLOAT16, FLOAT, FLOAT64, BOOL = range(8, 12)


class DALIInterpType(_Numbered):
    INTERP_NN, INTERP_LINEAR, INTERP_CUBIC = range(3)
    INTERP_LANCZOS3, INTERP_TRIANGULAR, INTERP_GAUSSIAN = range(3, 6)


class DALIImageType(_Numbered):
    RGB, BGR, GRAY, YCbCr, ANY_DATA = range(5)


# These only tune DALI or check how it is called, so their values have no effect.
OperatorConcurrency = Enum("OperatorConcurrency", "UNSPECIFIED NONE BACKEND FULL")
PipelineAPIType = Enum("PipelineAPIType", "BASIC ITERATOR SCHEDULED", start=0)
StreamPolicy = Enum("StreamPolicy", "UNSPECIFIED SINGLE PER_BACKEND PER_OPERATOR")


def to_numpy_type(dali_type: DALIDataType) -> Any:
    """Return the NumPy scalar type of a DALI one."""
    return np.dtype("float32" if dali_type is DALIDataType.FLOAT else dali_type.name.lower()).type


def to_dali_type(framework_type: Any) -> DALIDataType:
    """Return the DALI type of a NumPy or torch one."""
    of_torch = type(framework_type).__module__ == "torch"
    name = np.dtype(str(framework_type).split(".")[-1] if of_torch else framework_type).name
    if (found := "FLOAT" if name == "float32" else name.upper()) not in DALIDataType.__members__:
        raise unsupported(f"the dtype {name}")
    return DALIDataType[found]


def as_array(value: Any, dtype: DALIDataType | None = None) -> Any:
    """Return a copy of a constant. Unless `dtype` says otherwise, 64 bits become 32."""
    if isinstance(value, ScalarConstant):
        value, dtype = value.value, dtype or value.dtype
    array = np.array(value)
    if array.dtype == object and all(isinstance(x, _Numbered) for x in array.flat):
        array = array.astype(np.int32)  # Per-sample arguments take an enumeration's numbers.
    if dtype is not None:
        return array.astype(to_numpy_type(dtype))
    wide = array.dtype.kind in "iuf" and array.itemsize == 8
    return array.astype(f"{array.dtype.kind}4") if wide else array


def _as(dtype: DALIDataType) -> Callable[["ScalarConstant"], "ScalarConstant"]:
    return lambda self: ScalarConstant(self.value, dtype)


@dataclass
class ScalarConstant:
    """A number with a dtype that takes part in promotion: `x * Constant(2).uint8()` stays uint8."""

    value: Any
    dtype: DALIDataType | None = None

    def __post_init__(self) -> None:
        array = as_array(self.value, self.dtype)
        self.dtype = to_dali_type(array.dtype)
        self.value = float(self.value) if array.dtype.kind == "f" else array.item()

    def __bool__(self) -> bool:
        return bool(self.value)

    def __int__(self) -> int:
        return int(self.value)

    def __float__(self) -> float:
        return float(self.value)

    uint8, uint16, uint32, uint64 = (_as(DALIDataType(i)) for i in range(4))
    int8, int16, int32, int64 = (_as(DALIDataType(i)) for i in range(4, 8))
    float16, float32, float64, bool = (_as(DALIDataType(i)) for i in range(8, 12))


def native(value: Any) -> Any:
    """Return an argument as `ogive.fn` spells it."""
    if isinstance(value, list | tuple):
        return [native(x) for x in value]
    if isinstance(value, DALIDataType):
        return None if value is DALIDataType.NO_TYPE else to_numpy_type(value)
    if isinstance(value, _Numbered):
        return value.name.lower().removeprefix("interp_")
    return value.value if isinstance(value, ScalarConstant) else value
