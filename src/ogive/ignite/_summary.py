"""`Summary`."""

import numbers
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np
import torch
from ignite.metrics import Metric

from ogive.core import errors
from ogive.core.adopt import is_array
from ogive.core.devices import reachable
from ogive.ignite._metric import identity, no_examples, on_all_ranks
from ogive.measure.metering.distributed import distributed_stats
from ogive.measure.metering.meter import Meter
from ogive.stats.statistics import FIELDS


class Summary(Metric):  # type: ignore[misc]
    """A `Meter` as a metric: exact moments and quantiles of every value, on all ranks.

    The result is a dict of tensors on `device`: `count`, `nans`, `masked`, `min`, `max`, `mean`,
    `var` and `std`. If they were asked for, it also has `skew`, `kurtosis`, `quantiles`, and
    `histogram` with its `edges`. With `equal_samples=True`, each output is a sample, and the result
    has `weight`.
    `meter_args` are those of `Meter`; the other arguments are Ignite's.

    >>> summary = Summary(per=1, quantiles=[0.5])
    >>> summary.update(torch.tensor([[1.0, 10.0], [3.0, 30.0]]))
    >>> result = summary.compute()
    >>> result["std"], result["quantiles"]
    (tensor([ 1., 10.], dtype=torch.float64), tensor([[ 2., 20.]]))
    """

    required_output_keys = None

    def __init__(
        self,
        output_transform: Callable[[Any], Any] = identity,
        device: Any = "cpu",
        skip_unrolling: bool = False,
        metrics_result_mode: str = "both",
        **meter_args: Any,
    ) -> None:
        self._meter = _as("Summary", Meter, **meter_args)
        super().__init__(output_transform, device, skip_unrolling, metrics_result_mode)

    def reset(self) -> None:
        self._meter.reset()

    def update(self, output: Any) -> None:
        if isinstance(output, torch.Tensor):
            output = reachable(output)
        elif not is_array(output):
            # A meter would pool the two halves of `(y_pred, y)`, which nobody means.
            if not isinstance(output, numbers.Real):
                raise errors.ArgumentTypeError(
                    "Summary.update: Output should be a number, an array or torch.Tensor, but "
                    f"given {type(output)}; pick one with output_transform"
                )
            output = float(output)
        _as("Summary.update", self._meter.update, output)

    def compute(self) -> dict[str, Any]:
        together, alone = partial(distributed_stats, self._meter), self._meter.compute
        try:
            stats = _as("Summary.compute", on_all_ranks, together, alone)
        except errors.NotComputableError:
            raise no_examples(type(self).__name__) from None
        arrays = {field.name: getattr(stats, field.name) for field in FIELDS}
        arrays = {name: array for name, array in arrays.items() if array is not None}
        if not len(stats.q):
            del arrays["quantiles"]
        if histogram := arrays.pop("histogram", None):
            arrays["histogram"], arrays["edges"] = histogram
        return {name: self._tensor(array) for name, array in arrays.items()}

    def _tensor(self, array: Any) -> Any:
        tensor = torch.from_numpy(np.array(array))
        return tensor.to(self._device, self._double_dtype if array.dtype == np.float64 else None)

    def _state_dict_per_rank(self) -> dict[str, Any]:
        state: dict[str, Any] = self._meter.state_dict()
        return state

    def _load_state_dict_per_rank(self, state: Mapping[str, Any]) -> None:
        _as("Summary.load_state_dict", self._meter.load_state_dict, state)


def _as(call: str, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Call a meter, and lead its errors with the name that the caller knows."""
    try:
        return function(*args, **kwargs)
    except errors.OgiveError as error:
        error._call = f"{call}: "
        raise
