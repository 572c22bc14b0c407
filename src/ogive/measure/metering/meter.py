"""`Meter`, which checks its arguments and locks around a `StreamingReducer`."""

import os
import sys
from collections.abc import Callable, Mapping
from functools import wraps
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec, Self, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from ogive.core.axes import Axes
from ogive.core.batch import Batch
from ogive.core.errors import (
    ArgumentError,
    ArgumentTypeError,
    BadFileError,
    NotComputableError,
    OgiveError,
    named,
)
from ogive.core.locks import fork_safe_lock
from ogive.inputs.in_memory import batch_of
from ogive.inputs.libraries import holds_labelled
from ogive.inputs.spec import InputSpec
from ogive.inputs.store import Budget
from ogive.measure.api import NanPolicy, Per, untraced
from ogive.measure.dispatch import checked_equal_samples
from ogive.measure.metering.merging import absorb, dump_of
from ogive.measure.metering.reducer import DISK, StreamingReducer, retention_of
from ogive.measure.metering.refusals import check_weighable
from ogive.measure.metering.results import results_of
from ogive.measure.metering.saving import restored, state_of
from ogive.measure.metering.settings import (
    arguments_of,
    check_alike,
    checked_bounds,
    checked_folder,
    checked_path,
    settings_of,
)
from ogive.stats import planner
from ogive.stats.accumulators import saved
from ogive.stats.request import Options, checked_request, with_levels
from ogive.stats.result import Stats

if TYPE_CHECKING:
    from ogive.measure.metering.state_file import StateFile

P = ParamSpec("P")
R = TypeVar("R")
_ADVICE = (
    "give a Meter max_count=n (exact; it keeps only the tails) or rtol=r (bounded), or more disk"
)


def _public(method: Callable[Concatenate["Meter", P], R]) -> Callable[Concatenate["Meter", P], R]:
    """Name the call in its errors, and keep `torch.compile` out of it."""
    name = "Meter: " if method.__name__ == "__init__" else f"Meter.{method.__name__}: "

    @wraps(method)
    def call(self: "Meter", /, *args: P.args, **kwargs: P.kwargs) -> R:
        try:
            return untraced(method)(self, *args, **kwargs)
        except OgiveError as error:
            error._call = name
            raise

    return call


class Meter:
    """Statistics of data that arrives a batch at a time, as `summarize` would give for all of it.

    Moments take memory that does not grow. Quantiles of data of up to 16 bits come from a count of
    each value, and are always exact. Those of wider data keep the values, unless `max_count` or
    `rtol` is given. A call that fails leaves the meter as it was. Threads may share one. It can
    be saved to a file, and it pickles, retained values included.

    Args:
        per: The axes of each batch to keep, as numbers or layout letters. Without `layout`, the
            names of an xarray object's dimensions, "C" for a frame's columns, or letters of
            the layout that files bring.
        quantiles: Levels in [0, 1].
        equal_samples: Make every array of every batch weigh the same, in each slice and group.
        rtol: Allow each order statistic this relative error, and take bounded memory.
        max_count: Stay exact, but keep only the tails that the quantiles can need among this many
            values in a slice. More raise, unless the data has 16 bits or fewer.
        disk: The most that values and counters may take once they have filled half of `memory`.
        spill_dir: The folder for those. By default, the system's temporary one.

    See `summarize` for the other arguments.

    >>> meter = Meter(per=1, quantiles=[0.5])
    >>> meter.update([[1.0, 10.0], [2.0, 20.0]])
    >>> meter.update([[6.0, 30.0]])
    >>> stats = meter.compute()
    >>> stats.mean, stats.quantile(0.5)
    (array([ 3., 20.]), array([ 2., 20.]))
    """

    @_public
    def __init__(
        self,
        per: Per = None,
        *,
        quantiles: ArrayLike = (),
        rtol: float = 0,
        max_count: int | None = None,
        disk: int | str = DISK,
        spill_dir: str | os.PathLike[str] | None = None,
        layout: str | None = None,
        method: str = "linear",
        ddof: float = 0,
        moments: int = 2,
        cov: bool = False,
        histogram: bool | ArrayLike = False,
        abs: bool = False,
        equal_samples: bool = False,
        nodata: float | None = None,
        nan_policy: NanPolicy = "omit",
        memory: int | str = "1GiB",
        threads: int | None = None,
    ) -> None:
        options: Options = {
            "method": method, "nan_policy": nan_policy, "absolute": abs, "nodata": nodata,
            "memory": memory, "threads": threads, "progress": False,
            "moments": moments, "ddof": ddof, "histogram": histogram, "cov": cov,
        }  # fmt: skip
        request = checked_request(quantiles, options)
        rtol, max_count = checked_bounds(rtol, max_count)
        retention = retention_of(request, _ADVICE, disk, checked_folder(spill_dir))
        retention = retention.replace(rtol=rtol, max_count=max_count)
        axes = Axes.for_batches(per, layout)
        if not (axes.named or axes.names):
            planner.check((), request)
        if equal_samples := checked_equal_samples(equal_samples, request):
            check_weighable(retention, "equal_samples")
        self._reducer = StreamingReducer(axes, retention, equal_samples)
        self._lock = fork_safe_lock()

    @_public
    def update(self, batch: Any, where: Any = None, *, weights: Any = None, by: Any = None) -> None:
        """Add an array or tensor, or a list, dict or `Batch` of them. No reference is kept.

        Paths, a `Dataset`, a frame, a `DataArray` or a lazy array are taken as `summarize` takes
        them. Files are streamed, and a file that is given twice counts twice.
        `where`, `weights` and `by` are as in `summarize`: each broadcasts against the arrays, has
        one entry for each array, or names a column, a coordinate or other files. Any batch may
        bring new labels. If the first batch has weights, those of a later batch without any are 1.
        """
        if type(batch) is np.ndarray and where is weights is by is None:
            with self._lock:
                if self._reducer.add_small(batch):
                    return
        if type(batch) is not np.ndarray and _names_files(batch):
            from ogive.measure.metering.files import add_files

            with self._lock:
                spec = InputSpec(where=where, weights=weights, by=by)
                return add_files(self._reducer, batch, spec)
        if self._reducer.files is not None:
            from ogive.measure.metering.file_schema import check_same_unit

            check_same_unit(self._reducer.files, False, "this batch")
        is_plain = type(batch) is np.ndarray and weights is by is None
        if not is_plain and isinstance(batch, Batch):
            Axes.parse(None, None, self._reducer.axes.layout, batch.layout or None)
            batch = list(batch)
        if self._reducer.axes.names or not (is_plain or _are_plain(batch, weights, by)):
            from ogive.measure.metering.labelled_batches import add_labelled

            with self._lock:
                return add_labelled(self._reducer, batch, where, weights, by)
        entries, companions = batch_of(batch, where, weights, by)
        with self._lock:
            self._reducer.add(entries, companions)

    @_public
    def merge(self, other: "Meter") -> None:
        """Add the data of a meter with the same settings, which is left as it is."""
        if not isinstance(other, Meter):
            raise ArgumentTypeError(
                f"other must be a Meter, not a {type(other).__name__}; update takes arrays"
            )
        check_alike(self._reducer, other._settings(), "the other meter")
        first, second = sorted((self._lock, other._lock), key=id)
        with first, second:
            if dump := dump_of(other._reducer):
                absorb(self._reducer, dump)

    @_public
    def compute(self, quantiles: ArrayLike | None = None) -> Stats:
        """Return the statistics of all the data so far. Updates may go on afterwards.

        Args:
            quantiles: Other levels than the meter's own. Counters and retained values can give
                any, and the tails of `max_count` those that lie within them.

        Raises:
            NotComputableError: The meter has seen no values, or has not kept enough for the levels.
        """
        with self._lock:
            request = None if quantiles is None else with_levels(self._reducer.request, quantiles)
            if self._reducer.state is None:
                raise NotComputableError("the meter has seen no values; call update first")
            stats, names = results_of(self._reducer, None, request).stats(), self._reducer.names
        if names is None:
            return stats
        from ogive.stats.conversions import with_dimensions

        return with_dimensions(stats, names, keepdims=False)

    @_public
    def reset(self) -> None:
        """Forget the data, with its dtype and shape, and free its memory and disk."""
        with self._lock:
            self._reducer.clear()

    @_public
    def state_dict(self) -> dict[str, Any]:
        """Return a copy of the state, retained values included, in plain Python values."""
        with self._lock:
            state: dict[str, Any] = saved.plain(state_of(self._reducer))
        return state

    @_public
    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Replace the data by that in the state of a meter with the same settings."""
        saved.check_format(state)
        with self._lock:
            old = self._reducer
            self._reducer = restored(old, state)
            old.clear()

    @_public
    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the settings and the data to a file, which is replaced atomically.

        The file is no pickle, and has a checksum. Retained values may be larger than memory.
        """
        self._save(checked_path(path))

    def _save(self, path: str, **sections: Any) -> None:
        from ogive.measure.metering import state_file

        with self._lock:
            content = {"meter": state_of(self._reducer), "arguments": arguments_of(self._reducer)}
            state_file.write(path, content | sections)

    @classmethod
    def load(
        cls,
        path: str | os.PathLike[str],
        *,
        memory: int | str | None = None,
        threads: int | None = None,
        disk: int | str | None = None,
        spill_dir: str | os.PathLike[str] | None = None,
    ) -> Self:
        """Return the meter that `save` or `ogive stats --state` wrote. It can be updated further.

        The keywords are those of `Meter`. `memory` and `disk` default to the saved meter's.

        Raises:
            BadFileError: The file is damaged, is no saved meter, or is from a later version.
        """
        from ogive.measure.metering import state_file

        with named("Meter.load"), state_file.opened(checked_path(path)) as file:
            return cls._read(file, memory=memory, threads=threads, disk=disk, spill_dir=spill_dir)

    @classmethod
    def _read(cls, file: "StateFile", **given: Any) -> Self:
        given = {key: value for key, value in given.items() if value is not None}
        Meter(**given)  # Wrong arguments are the caller's fault, and any later fault is the file's.
        meter, arguments = cls.__new__(cls), file.index["arguments"] | {"threads": None} | given
        try:
            saved.check_format(state := file.resolved(file.index["meter"]))
            Meter.__init__(meter, **state["settings"], **arguments)
            Meter.load_state_dict(meter, state)
        except (ArgumentError, ArgumentTypeError) as error:
            raise BadFileError(file.path, error._message) from error
        return meter

    @property
    def _budget(self) -> Budget:
        return self._reducer.retention.budget

    def _share(self, other: "Meter") -> None:
        """Make this new meter draw on the memory and disk of another."""
        self._reducer.retention = self._reducer.retention.replace(budget=other._budget)

    def _settings(self) -> dict[str, Any]:
        return settings_of(self._reducer)

    def __getstate__(self) -> dict[str, Any]:
        arguments, budget = arguments_of(self._reducer), self._budget
        own = {k: v for k, v in vars(self).items() if k not in ("_reducer", "_lock")}
        return self.state_dict() | {"arguments": arguments, "spill_dir": budget.folder, "own": own}

    def __setstate__(self, state: dict[str, Any]) -> None:
        saved.check_format(state)
        folder = state["spill_dir"]
        # On another machine the folder may not exist.
        folder = folder if folder and os.path.isdir(folder) else None
        Meter.__init__(self, **state["settings"], **state["arguments"], spill_dir=folder)
        Meter.load_state_dict(self, state)
        vars(self).update(state["own"])

    def __repr__(self) -> str:
        usual = Meter()._settings()
        given = (f"{k}={v!r}" for k, v in self._settings().items() if v != usual[k])
        return f"Meter({', '.join(given)})"


def _names_files(batch: Any) -> bool:
    """Tell whether a batch is paths or a `Dataset`, without importing the readers of files."""
    first = batch[0] if isinstance(batch, list | tuple) and batch else batch
    datasets = sys.modules.get("ogive.sources.dataset")
    return isinstance(first, str | os.PathLike) or isinstance(
        batch, getattr(datasets, "Dataset", ())
    )


def _are_plain(*given: Any) -> bool:
    """Tell whether none of these is, or holds, a frame, an xarray object or a lazy array."""
    return all(x is None or type(x) is np.ndarray or not holds_labelled(x) for x in given)
