"""Exact statistics of tensors, datasets and checkpoints, at the speed of memory.

The names in ``__all__`` are the public interface; the subpackages behind them are private.
"""

from importlib import import_module as _import_module
from typing import TYPE_CHECKING

from ogive.core import arithmetic as _arithmetic
from ogive.core.errors import NotComputableError, OgiveError

if TYPE_CHECKING:
    from ogive import fn
    from ogive.core.batch import Batch
    from ogive.measure.api import median, quantile, summarize
    from ogive.measure.metering.meter import Meter
    from ogive.measure.robust import mad, trim_mean
    from ogive.pipeline.definition import pipeline_def
    from ogive.pipeline.pipeline import Pipeline
    from ogive.sources.dataset import Dataset, open
    from ogive.stats.result import Histogram, Stats

__version__ = "0.1.0"
__all__ = [
    "Batch",
    "Dataset",
    "Histogram",
    "Meter",
    "NotComputableError",
    "OgiveError",
    "Pipeline",
    "Stats",
    "fn",
    "mad",
    "median",
    "open",
    "pipeline_def",
    "quantile",
    "summarize",
    "trim_mean",
]

# The module that defines each public name. It is imported on first use, so that importing the
# package loads neither NumPy nor the compiler.
_HOMES = {
    "Batch": "core.batch",
    "Pipeline": "pipeline.pipeline",
    "pipeline_def": "pipeline.definition",
    "Dataset": "sources.dataset",
    "open": "sources.dataset",
    "Histogram": "stats.result",
    "Stats": "stats.result",
    "Meter": "measure.metering.meter",
    "median": "measure.api",
    "quantile": "measure.api",
    "summarize": "measure.api",
    "mad": "measure.robust",
    "trim_mean": "measure.robust",
}


def _operators() -> _arithmetic.Operators:
    from ogive.fn._arithmetic import OPERATORS
    from ogive.fn._indexing import subscript
    from ogive.fn._shapes import shapes

    return OPERATORS | {"subscript": subscript, "shapes": shapes}


# Python runs this file before any submodule, so even an unpickled `Batch` has its arithmetic.
_arithmetic.provide(_operators)


def __getattr__(name: str) -> object:
    if name in ("fn", "ignite", "torch"):
        return _import_module(f"ogive.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'ogive' has no attribute {name!r}")
    value = globals()[name] = getattr(_import_module(f"ogive.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
