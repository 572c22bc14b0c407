"""Dtypes, filters, colour spaces, layouts and constants."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ogive.compat.dali import _errors, _values
from ogive.compat.dali._values import (
    DALIDataType,
    DALIImageType,
    DALIInterpType,
    ScalarConstant,
    to_dali_type,
    to_numpy_type,
)
from ogive.compat.dali._values import PipelineAPIType as PipelineAPIType
from ogive.compat.dali.data_node import _constant
from ogive.fn._suppliers import BatchInfo, SampleInfo

_MEMBERS = {x.name: x for kind in (DALIDataType, DALIImageType, DALIInterpType) for x in kind}
globals().update(_MEMBERS)
NHWC, NCHW, NFHWC, NFCHW, SAME = "HWC", "CHW", "FHWC", "FCHW", ""
CPU_ONLY_DEVICE_ID = -99999
TensorLayout = str

__all__ = ["BatchInfo", "Constant", "SampleInfo", "ScalarConstant", "to_dali_type", "to_numpy_type"]
__all__ += ["DALIDataType", "DALIImageType", "DALIInterpType"]
__all__ += ["CPU_ONLY_DEVICE_ID", "NCHW", "NFCHW", "NFHWC", "NHWC", "SAME"]
__all__.extend(_MEMBERS)
__getattr__ = _errors.missing_from("types")


def Constant(
    value: Any,
    dtype: DALIDataType | None = None,
    shape: Sequence[int] | None = None,
    layout: str | None = None,
    device: str | None = None,
    name: str | None = None,
) -> Any:
    """Return a node that has `value` for each sample, or for a bare number a `ScalarConstant`."""
    if isinstance(value, int | float) and shape is None and not (layout or device or name):
        return ScalarConstant(value, dtype)
    array = _values.as_array(value, dtype)
    if shape is not None:
        array = np.full(shape, array.ravel()[0]) if array.size == 1 else array.reshape(shape)
    node = _constant(array, layout or "")
    return node.gpu() if device == "gpu" else node
