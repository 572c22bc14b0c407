"""DALI programs on ogive: import this package in place of `nvidia.dali`."""

from ogive.compat.dali import auto_aug, fn, math, ops, tensors, types
from ogive.compat.dali import backend as backend
from ogive.compat.dali import experimental as experimental
from ogive.compat.dali import pickling as pickling
from ogive.compat.dali import plugin_manager as plugin_manager
from ogive.compat.dali import tfrecord as tfrecord
from ogive.compat.dali._errors import missing_from as _missing_from
from ogive.compat.dali.pipeline import OperatorConcurrency as OperatorConcurrency
from ogive.compat.dali.pipeline import Pipeline, pipeline_def
from ogive.compat.dali.pipeline import StreamPolicy as StreamPolicy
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
__version__ = "2.4.0"
"""The release of DALI that this package follows. Programs choose their code by it."""
__getattr__ = _missing_from("dali")
