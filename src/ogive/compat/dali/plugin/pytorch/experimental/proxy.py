"""DALI's proxy for torch's `DataLoader`. It can be imported, and each of its names is refused."""

from ogive.compat.dali._errors import missing_from as _missing_from

__getattr__ = _missing_from("plugin.pytorch.experimental.proxy")
