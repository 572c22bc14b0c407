"""The operator whose function takes and returns torch tensors."""

from ogive.compat.dali._errors import missing_from as _missing_from
from ogive.compat.dali._torch import torch_python_function  # noqa: F401

__getattr__ = _missing_from("plugin.pytorch.fn")
