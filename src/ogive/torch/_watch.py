"""`watch`, which feeds meters from a model's hooks."""

import reprlib
import sys
import threading
from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from fnmatch import fnmatchcase
from typing import Any, Self

from ogive.core.adopt import is_tensor
from ogive.core.checks import choice
from ogive.core.devices import reachable
from ogive.core.errors import (
    ArgumentError,
    ArgumentTypeError,
    AxisError,
    DataError,
    LayoutError,
    NotComputableError,
    OgiveError,
)
from ogive.core.locks import fork_safe_lock
from ogive.measure.api import untraced
from ogive.measure.metering.meter import Meter
from ogive.sources.faults import some
from ogive.stats.result import Stats
from ogive.torch._features import entry_of, feature_axis

Select = str | type | Iterable[str | type]
_SIDES = ("output", "input")


def watch(
    model: Any,
    select: Select = "*",
    on: str = "output",
    *,
    where: str | None = None,
    **meter_args: Any,
) -> "Watch":
    """Measure the inputs or outputs of a model's modules, inside a `with` block.

    Args:
        model: A `torch.nn.Module`.
        select: A glob over the names in `named_modules()`, a module class, or a list of either.
        on: `"output"` or `"input"`. Of several tensors, the first is measured.
        where: The name of an argument of the model's call, such as `"attention_mask"`. It holds a
            (batch, length) mask that is 0 for padding, which is then left out. `"~name"` inverts
            the mask. A tensor that the mask does not fit in exactly one way raises an error.
        meter_args: Those of `Meter`. `per="C"` keeps each module's feature axis, and `memory` and
            `disk` are for all the meters together.
    """
    try:
        return Watch(_selected(model, select), model, choice("on", on, _SIDES), meter_args, where)
    except OgiveError as error:
        error._call = "watch: "
        raise


class Watch:
    def __init__(
        self,
        modules: Mapping[str, Any],
        model: Any,
        on: str,
        options: Mapping[str, Any],
        where: str | None = None,
    ) -> None:
        self._modules, self._model, self._on = modules, model, on
        self._by_type = options.get("per") == "C" and options.get("layout") is None
        self._options = {**options, "per": None} if self._by_type else options
        self._lender = Meter(**self._options)
        self._lender._budget.meters = len(modules)
        self._meters: dict[str, Meter] = {}
        self._latest: tuple[tuple[int, ...], int] | None = None
        """The shape and feature axis of the last output of a module whose type fixes one."""
        self._thread = threading.local()
        """Its `latest` is the same for this thread alone, which other calls cannot disturb."""
        self._padding = None
        if where is not None:
            from ogive.torch._padding import Padding

            self._padding = Padding(model, modules, where)
        self._hooks: ExitStack | None = None
        self._lock = fork_safe_lock()

    def __enter__(self) -> Self:
        if self._hooks is not None:
            raise ArgumentError("watch: it is in a with block already; leave that one first")
        with ExitStack() as hooks:
            if self._by_type:
                for module in self._model.modules():
                    if feature_axis(module) is not None:
                        hooks.enter_context(module.register_forward_hook(self._noting()))
            for name, module in self._modules.items():
                hooks.enter_context(self._hook(name, module))
            if self._padding:
                hooks.enter_context(self._padding.calls.followed())
            self._hooks = hooks.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        if self._hooks is not None:
            self._hooks.close()
        self._hooks = None

    def compute(self) -> dict[str, Stats]:
        """Return the statistics so far of each selected module that has run, by its name."""
        meters = ((name, self._meters.get(name)) for name in self._modules)
        stats = {name: meter.compute() for name, meter in meters if meter and meter._reducer.state}
        if not stats:
            raise NotComputableError(
                f"watch: no selected module ({some(list(self._modules))}) has had an {self._on}; "
                "call the model inside the with block"
            )
        return stats

    # Hooks are plain functions, so that a deep copy of the model does not copy the meters.
    def _hook(self, name: str, module: Any) -> Any:
        def hook(module: Any, args: Any, more: Any) -> None:
            values = (args, more) if self._on == "input" else more
            untraced(Watch._take)(self, name, module, values)

        if self._on == "input":
            return module.register_forward_pre_hook(hook, with_kwargs=True)
        return module.register_forward_hook(hook)

    def _noting(self) -> Any:
        return lambda module, _, output: untraced(Watch._note)(self, module, output)

    def _note(self, module: Any, output: Any) -> None:
        tensor, axis = _first_tensor(output), feature_axis(module)
        if tensor is not None and axis is not None:
            self._latest = self._thread.latest = _shape(tensor), axis

    def _take(self, name: str, module: Any, values: Any) -> None:
        if (tensor := _first_tensor(values)) is None:
            return
        try:
            with self._lock:
                masks = self._masks(name, module, tensor)
                if name not in self._meters:
                    per = {"per": self._features(name, module, tensor)} if self._by_type else {}
                    meter = Meter(**{**self._options, **per})
                    meter._share(self._lender)
                    self._meters[name] = meter
                self._meters[name].update(*_masked(_readable(tensor), masks))
        except OgiveError as error:
            error._call = f"watch, at the {self._on} of {name!r} ({type(module).__name__}): "
            if isinstance(error, DataError | AxisError):
                error.add_note("To leave this module out, narrow select.")
            raise

    def _masks(self, name: str, module: Any, tensor: Any) -> Any:
        if self._padding is None:
            return None
        features = self._axis_by_type(module) if tensor.is_floating_point() else None
        kept = -1 if self._options.get("per") == -1 else self._axis_of_latest(tensor)
        return self._padding.masks(name, module, tensor, features, kept)

    def _axis_of_latest(self, tensor: Any) -> int | None:
        latest = getattr(self._thread, "latest", self._latest)
        return latest[1] if latest and latest[0] == _shape(tensor) else None

    def _axis_by_type(self, module: Any) -> int | None:
        return feature_axis(entry_of(module) if self._on == "input" else module)

    def _features(self, name: str, module: Any, tensor: Any) -> int | None:
        """Return the axis to keep, or None if the tensor has no features."""
        if not tensor.is_floating_point() or not tensor.ndim:  # Such as indices, or a loss.
            return None
        if (axis := self._axis_by_type(module)) is not None:
            return axis
        if (axis := self._axis_of_latest(tensor)) is not None:
            return axis
        if tensor.ndim == 2:
            return -1
        if tensor.ndim == 3 and self._padding and (axis := self._padding.third_axis(name)):
            return axis
        raise LayoutError(
            f'per="C" cannot tell which axis of shape {_shape(tensor)} holds the features; '
            "leave this module out with select, or give per as an axis number"
        )


def _selected(model: Any, select: Select) -> dict[str, Any]:
    torch = sys.modules.get("torch")
    if torch is None or not isinstance(model, torch.nn.Module):
        raise ArgumentTypeError(f"model must be a torch.nn.Module, not a {type(model).__name__}")
    single = isinstance(select, str | type) or not isinstance(select, Iterable)
    patterns: list[Any] = [select] if single else list(select)  # type: ignore[arg-type]
    if not patterns or not all(isinstance(each, str | type) for each in patterns):
        raise ArgumentTypeError(
            f"select is a glob, a module class or a list of them, not {reprlib.repr(select)}"
        )
    modules, chosen = dict(model.named_modules()), set[str]()
    for pattern in patterns:
        if isinstance(pattern, type):
            matches = {name for name, module in modules.items() if isinstance(module, pattern)}
        else:  # The model itself is named "", which a glob takes only if there is nothing else.
            names = list(modules)[len(modules) > 1 :]
            matches = {name for name in names if fnmatchcase(name, pattern)}
            matches |= {pattern} & modules.keys()
            if not matches:
                raise _unmatched(pattern, modules)
        chosen |= matches
    if not chosen:  # One list of classes may serve many models, so only some need be there.
        raise _unmatched(select, modules)
    return {name: module for name, module in modules.items() if name in chosen}


def _unmatched(select: Select, modules: Mapping[str, Any]) -> ArgumentError:
    known = [f"{name!r} ({type(module).__name__})" for name, module in modules.items()]
    return ArgumentError(f"select={select!r} matches no module; choose among {some(known, 6)}")


def _first_tensor(values: Any) -> Any:
    if is_tensor(values):
        return values
    if isinstance(values, Mapping):
        values = list(values.values())
    found = map(_first_tensor, values) if isinstance(values, list | tuple) else ()
    return next((tensor for tensor in found if tensor is not None), None)


def _shape(tensor: Any) -> tuple[int, ...]:
    return (1, *tensor[0].shape) if tensor.is_nested else tuple(tensor.shape)


def _masked(values: Any, masks: Any) -> tuple[Any, Any]:
    """Return the arguments of `Meter.update` that count the values once under each mask."""
    if masks is None:
        return values, None
    return (values, masks[0]) if len(masks) == 1 else ([values] * len(masks), list(masks))


def _readable(tensor: Any) -> Any:
    """Return a tensor's values as a meter takes them."""
    if tensor.is_nested:  # As a TransformerEncoder makes of padded input.
        return [reachable(part)[None] for part in tensor.unbind()]
    return reachable(tensor.dequantize() if tensor.is_quantized else tensor)
