"""Metrics for PyTorch-Ignite."""

from ogive.core.errors import missing_extra as _missing_extra

try:
    import ignite.metrics as _  # noqa: F401
except ImportError as error:
    raise _missing_extra("ogive.ignite needs pytorch-ignite", "ignite") from error

from ogive.ignite._average import Average
from ogive.ignite._summary import Summary

__all__ = ["Average", "Summary"]
