"""DALI programs on ogive: import this package in place of `nvidia.dali`."""

from ogive.compat.dali import auto_aug, fn, math, ops, tensors, types
from ogive.compat.dali._errors import missing_from as _missing_from
from ogive.compat.dali.pipeline import Pipeline, pipeline_def
from ogive.fn._indexing import newaxis

__all__ = [
    "Pipeline",
    "auto_aug",
    "fn",
    "math",
    "newaxis",
    "ops",
    "pipeline_def",
    "tensors",
    "types",
]
__getattr__ = _missing_from("dali")
