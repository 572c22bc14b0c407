"""`Average`, a replacement for Ignite's metric of that name."""

import math
import numbers
from collections import OrderedDict
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import torch
from ignite.metrics import Metric

from ogive.core.adopt import adopt
from ogive.core.checks import not_newer
from ogive.core.dtypes import Array
from ogive.core.errors import ArgumentError, ArgumentTypeError, DataError, named
from ogive.core.pool import each
from ogive.executors.ranks import Ranks
from ogive.ignite._metric import identity, no_examples, on_all_ranks
from ogive.kernels.emit.row_sums import row_sum_kernel

_FORMAT = 1
_MOST_NUMBERS = 1024
_WORTH_A_KERNEL = 1 << 17
_PIECE = 1 << 19
"""About how many values a thread sums at a time, if that is at least `_PIECE_ROWS` rows."""
_PIECE_ROWS = 64


class ShapeError(DataError, RuntimeError):
    """Ignite raises `RuntimeError` for shapes that do not broadcast."""


class Average(Metric):  # type: ignore[misc]
    """The running mean of the outputs, as a drop-in replacement for `ignite.metrics.Average`.

    Unlike Ignite's metric, it can be pickled and allows ranks that have no data. A number or a
    tensor with at most one axis counts as one example. A tensor with more axes is a batch of
    examples along its first axis. `compute` returns a float64 tensor on `device`.

    Args:
        output_transform: Picks the value to average from the engine's output.
        device: The device that holds the sum and the result.
        skip_unrolling: Whether to pass a nested output to `update` whole, as in Ignite.

    Examples:
        >>> average = Average()
        >>> average.update(torch.tensor([[1.0, 10.0], [2.0, 20.0]]))
        >>> average.update(torch.tensor([6.0, 30.0]))
        >>> average.compute()
        tensor([ 3., 20.], dtype=torch.float64)
    """

    required_output_keys = None
    _state_dict_all_req_keys = ("accumulator", "num_examples")

    def __init__(
        self,
        output_transform: Callable[[Any], Any] = identity,
        device: Any = "cpu",
        skip_unrolling: bool = False,
    ) -> None:
        super().__init__(output_transform, device, skip_unrolling)

    @property
    def accumulator(self) -> Any:
        """The sum of this rank's examples."""
        return self._sum + _condensed(self._numbers)[0]

    @accumulator.setter
    def accumulator(self, total: Any) -> None:
        self._sum = torch.as_tensor(total, dtype=self._double_dtype, device=self._device)
        self._numbers: list[float] = []

    def reset(self) -> None:
        """Forget all examples."""
        self.accumulator, self.num_examples = 0.0, 0

    def update(self, output: Any) -> None:
        """Add a number, a tensor, or a batch of examples."""
        if type(output) is not float:
            if isinstance(output, torch.Tensor):
                if output.ndim or not output.is_cpu or output.is_complex():
                    return self._add(output.detach())
                output = output.item()
            elif not isinstance(output, numbers.Real):
                raise ArgumentTypeError(
                    "Average.update: Output should be a number or torch.Tensor, but given "
                    f"{type(output)}; pick or make one with output_transform"
                )
        self._numbers.append(float(output))
        self.num_examples += 1
        if len(self._numbers) > _MOST_NUMBERS:
            self._numbers = _condensed(self._numbers)

    def _add(self, output: Any) -> None:
        total, batched = self._sum, output.ndim > 1
        more = _sum_of_rows(output, total) if batched else output.to(total)
        try:
            self._sum = total + more
        except RuntimeError:
            with named("Average.update"):
                _check_shapes(total, more, "this output")
            raise
        self.num_examples += output.shape[0] if batched else 1

    def compute(self) -> Any:
        """Return the mean of the examples of all ranks."""
        total, count = on_all_ranks(self._pooled, lambda: (self.accumulator, self.num_examples))
        if count < 1:
            raise no_examples(type(self).__name__)
        return total / count

    def _pooled(self, ranks: Ranks) -> tuple[Any, int]:
        sums, counts = zip(
            *ranks.gather((self.accumulator.cpu().numpy(), self.num_examples)), strict=True
        )
        total = self._sum.new_zeros(())
        with named("Average.compute"):
            for rank, more in enumerate(map(total.new_tensor, sums)):
                _check_shapes(total, more, f"rank {rank}")
                total = total + more
        return total, sum(counts)

    def _state_dict_per_rank(self) -> OrderedDict[str, Any]:
        return OrderedDict(
            format=_FORMAT, accumulator=self.accumulator, num_examples=self.num_examples
        )

    def _load_state_dict_per_rank(self, state: Mapping[str, Any]) -> None:
        with named("Average.load_state_dict"):
            _check_state(state)
        self.accumulator, self.num_examples = state["accumulator"], state["num_examples"]

    def __getstate__(self) -> dict[str, Any]:
        own = {k: v for k, v in vars(self).items() if k not in ("_sum", "_numbers")}
        return {**self._state_dict_per_rank(), "own": own}

    def __setstate__(self, state: dict[str, Any]) -> None:
        _check_state(state)
        self.__dict__.update(state["own"])
        self.accumulator = state["accumulator"]


def _check_shapes(total: Any, more: Any, name: str) -> None:
    pairs = zip(reversed(total.shape), reversed(more.shape), strict=False)
    if any(a != b and 1 not in (a, b) for a, b in pairs):
        raise ShapeError(
            f"{name} has examples of shape {tuple(more.shape)}, but those before have "
            f"{tuple(total.shape)}; give all one shape, and a batch's examples on its first axis"
        ) from None


def _check_state(state: Any) -> None:
    """Validate a saved state. Ignite's own state has no format number, and counts as format 1."""
    number = state.get("format", 1) if isinstance(state, Mapping) else None
    if type(number) is int:
        not_newer(number, _FORMAT)
    kinds = {"accumulator": torch.Tensor | float, "num_examples": int}
    for key, kind in kinds.items():
        if number is None or not isinstance(state.get(key), kind):
            raise ArgumentError(
                f"the state has no usable {key!r}; pass what an Average's state_dict() gave"
            )


def _condensed(numbers: list[float]) -> list[float]:
    """Return the sum of the numbers and its rounding error, which together replace them."""
    try:
        total = math.fsum(numbers)
        return [total, math.fsum([*numbers, -total])] if math.isfinite(total) else [total]
    except (OverflowError, ValueError):  # fsum raises where a plain sum gives inf or NaN.
        return [sum(numbers)]


def _sum_of_rows(batch: Any, like: Any) -> Any:
    """Return a batch's sum along its first axis, in the dtype and on the device of `like`."""
    suits = batch.numel() >= _WORTH_A_KERNEL and batch.is_cpu and batch.dtype is torch.float32
    if not (suits and batch.layout is torch.strided and batch.is_contiguous()):
        return batch.to(like).sum(dim=0)
    values, dtype, _ = adopt(batch)
    kernel, width = row_sum_kernel(dtype), values.size // len(values)

    def summed(piece: Array) -> Array:
        sums = np.zeros(values.shape[1:])
        kernel(piece.ctypes.data, len(piece), width, sums.ctypes.data)
        return sums

    step = max(_PIECE // width, _PIECE_ROWS)
    pieces = [values[top : top + step] for top in range(0, len(values), step)]
    first, *others = map(torch.from_numpy, each(summed, pieces, torch.get_num_threads()))
    return sum(others, first).to(like)
