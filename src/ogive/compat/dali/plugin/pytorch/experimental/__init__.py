"""Programs import this even when they do not use it, so only its names are refused."""

from ogive.compat.dali._errors import missing_from as _missing_from
from ogive.compat.dali.plugin.pytorch.experimental import proxy  # noqa: F401

__getattr__ = _missing_from("plugin.pytorch.experimental")
