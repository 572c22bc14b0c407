"""Metrics for PyTorch-Ignite."""

from ogive.core.errors import MissingExtraError as _MissingExtraError

try:
    import ignite.metrics as _  # noqa: F401
except ImportError as error:
    raise _MissingExtraError(
        'ogive.ignite needs pytorch-ignite: run `pip install ".[ignite]"` in ogive\'s folder'
    ) from error

from ogive.ignite._average import Average
from ogive.ignite._summary import Summary

__all__ = ["Average", "Summary"]
