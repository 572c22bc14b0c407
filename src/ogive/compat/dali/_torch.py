"""The operator that `plugin.pytorch` adds, as a function and as a class."""

from ogive import fn
from ogive.compat.dali._catalog import Entry
from ogive.compat.dali._classes import class_of, function_of

_ENTRY = Entry("torch_python_function", fn.python_function)
torch_python_function, TorchPythonFunction = function_of(_ENTRY), class_of(_ENTRY)
torch_python_function.__name__ = torch_python_function.__qualname__ = _ENTRY.name
TorchPythonFunction.__name__ = TorchPythonFunction.__qualname__ = "TorchPythonFunction"
torch_python_function.__doc__ = TorchPythonFunction.__doc__ = (
    "`python_function` with torch tensors. By default the function takes whole batches, as lists."
)
