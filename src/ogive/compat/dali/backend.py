"""The names that programs import from DALI's `backend`. Those that tune memory do nothing."""

from ogive.compat.dali import types
from ogive.compat.dali._errors import missing_from as _missing_from
from ogive.compat.dali.tensors import TensorCPU, TensorGPU, TensorListCPU, TensorListGPU

_TUNING = [
    "PreallocateDeviceMemory",
    "PreallocatePinnedMemory",
    "ReleaseUnusedMemory",
    "SetBufferGrowthFactor",
    "SetDeviceBufferGrowthFactor",
    "SetHostBufferGrowthFactor",
    "SetHostBufferShrinkThreshold",
]
globals().update(dict.fromkeys(_TUNING, lambda *_, **__: None))

__all__ = ["TensorCPU", "TensorGPU", "TensorListCPU", "TensorListGPU", "types"]
__all__ += _TUNING
__getattr__ = _missing_from("backend")
