"""`Augmentation`, a transformation together with the range of its magnitudes."""

import inspect
from collections.abc import Callable, Mapping
from functools import cached_property, partial
from numbers import Integral
from typing import Any, overload

import numpy as np

from ogive.core import checks
from ogive.core.dtypes import Array
from ogive.core.errors import ArgumentError, ArgumentTypeError
from ogive.core.ragged import frozen
from ogive.fn import _arguments as read
from ogive.fn._arguments import Data, PerSample
from ogive.fn._control_flow import converted_if_enabled
from ogive.fn.auto_aug import _calls
from ogive.fn.auto_aug._bins import SignedBin, bin_count
from ogive.fn.auto_aug._calls import checking

_KEPT: Any = type("Kept", (), {"__repr__": lambda _: "..."})()
"""The default of a setting that keeps its present value."""


class Augmentation:
    """A transformation whose parameter comes from a magnitude bin.

    The decorator `augmentation` makes one, and describes the arguments.
    """

    def __init__(
        self,
        op: Callable[..., Data],
        mag_range: tuple[float, float] | Array | None = None,
        randomly_negate: bool | None = None,
        mag_to_param: Callable[[Any], Any] | None = None,
        param_device: str | None = None,
        name: str | None = None,
    ) -> None:
        with checking("augmentation"):
            if isinstance(op, Augmentation):
                raise ArgumentTypeError(
                    f"{op.name} is an augmentation already; call its method augmentation() instead"
                )
            if not callable(op) or not (mag_to_param is None or callable(mag_to_param)):
                wrong = mag_to_param if callable(op) else op
                raise ArgumentTypeError(f"{wrong!r} must be a function; give settings by name")
            if not isinstance(name, str | None):
                raise ArgumentTypeError(f"name must be a string, not {name!r}")
            self._op, self._mag_to_param = op, mag_to_param or np.asarray
            self.__doc__ = op.__doc__
            self._name = str(name or getattr(op, "__name__", type(op).__name__))
            self._mag_range: tuple[float, float] | Array | None = _checked_range(mag_range)
            negated = False if randomly_negate is None else randomly_negate
            device = "cpu" if param_device is None else param_device
            self._negated = read.switch("randomly_negate", negated)
            self._device = read.choice("param_device", device, ["cpu", "gpu", "auto"])
            positional = [x for x in self._signature if x.kind < x.VAR_POSITIONAL]
            if len(positional) < 2:
                raise ArgumentTypeError(
                    f"{self.name} must take the data and a parameter as its first two arguments"
                )

    @property
    def op(self) -> Callable[..., Data]:
        """The decorated function, which takes the data and the parameter."""
        return self._op

    @property
    def mag_range(self) -> tuple[float, float] | Array | None:
        """The first and last magnitudes, or all of them, or None if there is no parameter."""
        return self._mag_range

    @property
    def randomly_negate(self) -> bool:
        """Whether half of the samples get the negated magnitude."""
        return self._negated

    @property
    def mag_to_param(self) -> Callable[[Any], Any]:
        """The function that turns a magnitude into the parameter."""
        return self._mag_to_param

    @property
    def param_device(self) -> str:
        """The device that was asked for the parameter."""
        return self._device

    @property
    def name(self) -> str:
        """The name by which `excluded` and error messages know it."""
        return self._name

    def __repr__(self) -> str:
        settings = f"mag_range={self.mag_range!r}, randomly_negate={self.randomly_negate}"
        return f"Augmentation({self.name}, {settings})"

    def augmentation(
        self,
        mag_range: tuple[float, float] | Array | None = _KEPT,
        randomly_negate: bool | None = _KEPT,
        mag_to_param: Callable[[Any], Any] | None = _KEPT,
        param_device: str | None = _KEPT,
        name: str | None = _KEPT,
        augmentation_cls: "type[Augmentation] | None" = None,
    ) -> "Augmentation":
        """Return a copy in which the given settings are replaced."""
        new = mag_range, randomly_negate, mag_to_param, param_device, name
        old = self.mag_range, self.randomly_negate, self.mag_to_param, self.param_device, self.name
        settings: list[Any] = [b if a is _KEPT else a for a, b in zip(new, old, strict=True)]
        return _class_of(augmentation_cls, type(self))(self.op, *settings)

    def __call__(
        self,
        data: Data,
        *,
        magnitude_bin: PerSample | SignedBin | None = None,
        num_magnitude_bins: int | None = None,
        **kwargs: Any,
    ) -> Data:
        """Apply the augmentation to every sample.

        Args:
            data: The images or videos.
            magnitude_bin: The number of the magnitude, from 0, or a result of `signed_bin`.
            num_magnitude_bins: The number of magnitudes into which `mag_range` is divided.
            **kwargs: Further arguments. The function gets those that it names.
        """
        with checking(self.name):
            options = self._options(kwargs)
            if self.mag_range is None:
                table = None
            elif magnitude_bin is None:
                raise ArgumentError("it has a mag_range, so give a magnitude_bin")
            else:
                sign: Any = None
                if isinstance(magnitude_bin, SignedBin):
                    magnitude_bin, sign = magnitude_bin.bin, magnitude_bin.random_sign
                bins = range(len(self._magnitudes(num_magnitude_bins)))
                if isinstance(magnitude_bin, Integral):
                    only = checks.whole("magnitude_bin", magnitude_bin, 0, len(bins) - 1)
                    bins, magnitude_bin = range(only, only + 1), 0
                table = self._parameters(num_magnitude_bins, bins)
        op = converted_if_enabled(self.op)
        if table is None:
            return op(data, None, **options)
        if not self.randomly_negate:
            sign = 0
        elif sign is None:
            coin = {"choose": partial(np.greater, 0.5), "draws": 1, "rounds": 1, "seed": None}
            sign = _calls.call(data, _calls.drawn, [data], coin, True)
        arguments = {"table": table, "magnitude_bin": magnitude_bin, "random_sign": sign}
        return op(data, _calls.call(data, _calls.parameter, [data], arguments, True), **options)

    @cached_property
    def _signature(self) -> list[inspect.Parameter]:
        try:
            return list(inspect.signature(self.op).parameters.values())
        except ValueError:
            raise ArgumentTypeError(f"{self.name} has no signature; wrap it in a def") from None

    def _options(self, kwargs: Mapping[str, Any]) -> dict[str, Any]:
        """Return those of `kwargs` that the function names, and raise if it needs others."""
        named = [
            x for x in self._signature[2:] if x.kind in (x.POSITIONAL_OR_KEYWORD, x.KEYWORD_ONLY)
        ]
        if missing := [x.name for x in named if x.default is x.empty and x.name not in kwargs]:
            raise ArgumentTypeError(f"{self.name} needs the argument {missing[0]}; give it by name")
        return {x.name: kwargs[x.name] for x in named if x.name in kwargs}

    def _magnitudes(self, count: int | None) -> Array:
        if isinstance(self.mag_range, np.ndarray):
            if count is not None and bin_count(count) != len(self.mag_range):
                raise ArgumentError(
                    f"{self.name} lists {len(self.mag_range)} magnitudes, but num_magnitude_bins "
                    f"is {count}; make them agree"
                )
            return self.mag_range
        assert self.mag_range is not None
        return np.linspace(*self.mag_range, bin_count(count), dtype=np.float32)

    def _parameters(self, count: int | None, bins: range) -> Array:
        """Return two rows for each of `bins`: the parameter without negation, and with it."""
        if self.mag_range is None:
            return np.zeros(2 * len(bins), np.float32)
        magnitudes = self._magnitudes(count)[bins.start : bins.stop]
        signs = (1, -1) if self.randomly_negate else (1,)
        rows = [
            np.asarray(self.mag_to_param(x if s > 0 else -x)) for x in magnitudes for s in signs
        ]
        if len({(x.shape, x.dtype) for x in rows}) > 1 or rows[0].dtype.kind not in "biuf":
            found = ", ".join(sorted({f"{x.dtype} of shape {x.shape}" for x in rows}))
            raise ArgumentError(
                f"mag_to_param of {self.name} gave {found}; it must give numbers of one dtype and "
                "shape for all magnitudes"
            )
        table = np.stack(rows).repeat(2 // len(signs), axis=0)
        # As for DALI's constants, 64 bits become 32.
        return table.astype(f"{table.dtype.kind}4") if table.itemsize == 8 else table


def _class_of(given: Any, default: type[Augmentation]) -> type[Augmentation]:
    if given is None:
        return default
    if isinstance(given, type) and issubclass(given, Augmentation):
        return given
    raise ArgumentTypeError(
        f"augmentation: augmentation_cls must be a subclass of Augmentation, not {given!r}"
    )


def _checked_range(mag_range: Any) -> Any:
    if mag_range is None:
        return None
    values, listed = read.constant("mag_range", mag_range), isinstance(mag_range, np.ndarray)
    if not (np.abs(values) < 1e38).all() or not (values.ndim and len(values)):
        raise ArgumentError(f"mag_range must be numbers within float32, not {read.shown(values)}")
    if not listed and values.shape != (2,):
        raise ArgumentError(
            f"mag_range must be the first and last magnitudes, or a NumPy array of all of them, "
            f"not {read.shown(values)}"
        )
    return frozen(mag_range.copy()) if listed else tuple(mag_range)


@overload
def augmentation(function: Callable[..., Data], **settings: Any) -> Augmentation: ...
@overload
def augmentation(**settings: Any) -> Callable[[Callable[..., Data]], Augmentation]: ...
def augmentation(  # type: ignore[misc]
    function: Callable[..., Data] | None = None,
    *,
    mag_range: tuple[float, float] | Array | None = None,
    randomly_negate: bool | None = None,
    mag_to_param: Callable[[Any], Any] | None = None,
    param_device: str | None = None,
    name: str | None = None,
    augmentation_cls: type[Augmentation] | None = None,
) -> Any:
    """Turn a function of the data and a parameter into an `Augmentation`.

    Args:
        function: It applies operators to the data, and returns one result. It may name further
            arguments, which it gets from the call of the policy.
        mag_range: The magnitudes of the first and last bins, between which the others are evenly
            spaced, or a NumPy array of all magnitudes. Without it, the parameter is None.
        randomly_negate: Whether half of the samples get the negated magnitude.
        mag_to_param: Turns one magnitude into the parameter, with NumPy. It is called in advance.
        param_device: "cpu", "gpu" or "auto". It has no effect: parameters go where they are needed.
        name: The augmentation's name. The default is the function's.
        augmentation_cls: A subclass of `Augmentation` to make instead.

    Examples:
        >>> @augmentation(mag_range=(0, 100))
        ... def lighten(data, amount):
        ...     return data + amount
        >>> lighten(np.float32([1, 2]), magnitude_bin=1, num_magnitude_bins=5)
        array([26., 27.], dtype=float32)
    """
    make = _class_of(augmentation_cls, Augmentation)
    settings = mag_range, randomly_negate, mag_to_param, param_device, name
    return (lambda op: make(op, *settings)) if function is None else make(function, *settings)
