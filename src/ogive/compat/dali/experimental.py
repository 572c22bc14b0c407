"""DALI's experimental interfaces. Their modules import, and refuse every name."""

import sys as _sys

from ogive.compat.dali import _errors, _namespaces

__all__: list[str] = []
__getattr__ = _errors.missing_from("experimental")

for _name in ("dynamic", "eager", "torchvision"):
    _namespaces.submodule(_sys.modules[__name__], _name)
