"""The `readers.numpy` source and the `decoders.numpy` operator."""

import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import wraps
from io import BytesIO
from typing import Any, ParamSpec, Unpack

import numpy as np

from ogive.core import dtypes
from ogive.core.batch import Batch
from ogive.core.dtypes import Array
from ogive.fn import _arguments as read
from ogive.fn._arguments import Data, DTypeLike, PerSample
from ogive.fn._array_files import array_files, check_alike
from ogive.fn._encoded import encoded_files
from ogive.fn._filling import filled
from ogive.fn._operands import gathered, numbered_axes, operand, scattered
from ogive.fn._reader import Order, reader, reader_of
from ogive.fn._slice import window_ends
from ogive.fn._stored_files import StoredFiles
from ogive.fn._windows import policy_of, taken
from ogive.graph import pointwise
from ogive.graph.lazy import Lazy
from ogive.graph.node import UNKNOWN, operator
from ogive.graph.run import NotYetKnown, Run, current
from ogive.graph.stage import Stage
from ogive.sources import npy, npy_regions
from ogive.sources.faults import reading
from ogive.sources.filesystem import LOCAL, FileSystem, remote_of
from ogive.sources.listing import PathLike
from ogive.sources.npy_regions import NpyFile

P = ParamSpec("P")


class _NpyFiles(StoredFiles):
    def __init__(self, fs: FileSystem, paths: list[str], may_map: bool) -> None:
        super().__init__(fs, paths)
        self._may_map, self._small = may_map, fs == LOCAL
        """`_small` tells whether the next batch is likely to hold only small local files."""

    def known(self) -> list[Any]:
        return [UNKNOWN]

    def download(self, indices: Array, later: Array) -> object:
        """Download ahead only if the files are small, since a region may spare most of others."""
        if not (remote := remote_of(self.fs)):
            return None
        remote.describe(paths := self.names(indices))
        small = max(map(remote.listed_size, paths)) <= npy_regions.SMALL_FILE
        return super().download(indices, later) if small else None

    def load(self, run: Run, indices: Array) -> list[Lazy]:
        paths = self.names(indices)
        if self._small and (found := npy_regions.packed(paths)):
            return [Lazy.of(Batch._packed(*found), own=True)]
        files = run.each(lambda i: npy_regions.opened(self.fs, paths[i], self._may_map), brief=True)
        shapes = [file.header.shape for file in files]
        check_alike([file.header.dtype for file in files], shapes, "save them with one dtype")
        sizes = [file.stamp[0] for file in files]
        self._small = self.fs == LOCAL and max(sizes) <= npy_regions.SMALL_FILE
        unread = [size for file, size in zip(files, sizes, strict=True) if file.values is None]
        # A few files that are too small for a map must not cost the others theirs.
        if not unread or max(unread) < npy_regions.WORTH_A_MAP <= max(sizes):
            return [Lazy.of(Batch(run.each(lambda i: files[i].array(), brief=True)))]
        extents = np.array(shapes, np.int64)
        return [Lazy.of(_Unread(files, np.zeros_like(extents), extents))]


class _Unread(Stage):
    """A stage that reads a box of each file. Until it has run, a smaller box can replace it."""

    def __init__(self, files: list[NpyFile], starts: Array, shapes: Array) -> None:
        def fill(i: int, out: Array) -> None:
            files[i].read_into(out, starts[i].tolist())

        dtype, self.files = files[0].header.dtype, files
        extra = shapes.prod(axis=1) * dtype.itemsize + npy_regions.SMALL_FILE
        plan = filled("read", dtype, shapes, fill, extra).plan
        super().__init__("read", dtype, shapes, plan, extra=extra)


@operator("readers.numpy")
def _region(
    data: Data,
    /,
    *,
    roi_start: PerSample | None = None,
    rel_roi_start: PerSample | None = None,
    roi_end: PerSample | None = None,
    rel_roi_end: PerSample | None = None,
    roi_shape: PerSample | None = None,
    rel_roi_shape: PerSample | None = None,
    roi_axes: Sequence[int] = (),
    out_of_bounds_policy: str = "error",
    fill_value: float = 0,
) -> Data:
    """Take the region that the arguments of `readers.numpy` describe."""
    allowed = "error", "pad", "trim_to_shape"
    policy = policy_of(read.choice("out_of_bounds_policy", out_of_bounds_policy, allowed))
    starts: dict[str, Any] = {"roi_start": roi_start, "rel_roi_start": rel_roi_start}
    ends: dict[str, Any] = {"roi_end": roi_end, "rel_roi_end": rel_roi_end}
    ends |= {"roi_shape": roi_shape, "rel_roi_shape": rel_roi_shape}
    first, last = read.at_most_one(**starts), read.at_most_one(**ends)
    axes = read.constant("roi_axes", roi_axes)
    fill = read.rows("fill_value", read.constant("fill_value", fill_value), [1], finite=False)
    x = operand(data, on_host=True)
    if not (first or last):
        return x
    chosen = numbered_axes(x, axes) if axes.size else np.arange(x.ndim)[None]
    given = {
        name: read.single(name, read.rows(name, value, [1, chosen.size]))
        for name, value in (starts | ends).items()
        if value is not None
    }
    low, high = window_ends(gathered(x.shapes, chosen), given, first, last, {})
    start = scattered(np.zeros_like(x.shapes), chosen, low)
    shapes = scattered(x.shapes, chosen, high - low)
    region = taken(x, start, shapes, policy, fill)
    if isinstance(x.origin, _Unread):
        low, high = np.clip([start, start + shapes], 0, x.shapes)
        inside = Lazy.of(_Unread(x.origin.files, low, high - low))
        padded = policy == "pad" and (high - low != shapes).any()
        region = taken(inside, start - low, shapes, policy, fill) if padded else inside
    return region.placed(current().place)


def with_region(read_whole: Callable[P, Any]) -> Callable[P, Any]:
    """Wrap a reader so that an operator after it takes the region, whose ends may be nodes."""
    _, *names = inspect.signature(_region).parameters

    @wraps(read_whole)
    def call(*inputs: Any, **arguments: Any) -> Any:
        region = {name: x for name in names if (x := arguments.pop(name, None)) is not None}
        arrays = read_whole(*inputs, **arguments)
        return _region(arrays, **region) if region else arrays

    return call


@with_region
@reader("readers.numpy")
def numpy(
    *,
    file_root: PathLike | None = None,
    file_list: PathLike | None = None,
    files: Iterable[PathLike] | None = None,
    file_filter: str | Sequence[str] = "*.npy",
    roi_start: PerSample | None = None,
    rel_roi_start: PerSample | None = None,
    roi_end: PerSample | None = None,
    rel_roi_end: PerSample | None = None,
    roi_shape: PerSample | None = None,
    rel_roi_shape: PerSample | None = None,
    roi_axes: Sequence[int] = (),
    out_of_bounds_policy: str = "error",
    fill_value: float = 0,
    dont_use_mmap: bool = False,
    storage_options: Mapping[str, Any] | None = None,
    **order: Unpack[Order],
) -> Data:
    """Read the array in each .npy file, or a region of it without the rest.

    Large local files are mapped into memory while their batch is computed, so a later crop or
    slice also reads only what it needs. Nothing is ever unpickled.

    Args:
        file_root: Alone, a folder whose files are read, and then those directly in its folders.
            Otherwise, where relative paths start.
        file_list: A text file with a path on each line.
        files: Paths, in order.
        file_filter: A glob for the names in `file_root`, which distinguishes case.
        roi_start: The region's start: a number for each of `roi_axes`, or one for all. This and the
            next five may be other operators' outputs.
        rel_roi_start: The region's start, as a fraction of the array's extent.
        roi_end: The region's end, which is excluded.
        rel_roi_end: The region's end, as a fraction of the array's extent.
        roi_shape: The region's shape.
        rel_roi_shape: The region's shape, as a fraction of the array's extent.
        roi_axes: The axes that those numbers refer to. The default is all.
        out_of_bounds_policy: What to do if the region does not fit. "error" raises an error,
            "trim_to_shape" shrinks the region, and "pad" uses `fill_value`.
        fill_value: The padding.
        dont_use_mmap: Never map a file. Use it if files may be overwritten while the pipeline runs,
            because the system ends a process that reads a map of a file that has since shrunk.
        storage_options: What fsspec's driver needs, if the paths are URLs such as `s3://...`.
        **order: The order of the epochs, as in `readers.file`.
    """
    fs, paths = array_files(file_root, file_list, files, file_filter, storage_options)
    may_map = not read.switch("dont_use_mmap", dont_use_mmap)
    return reader_of(_NpyFiles(fs, paths, may_map), **order)


@operator("decoders.numpy")
def decode_numpy(data: Data, /, *, dtype: DTypeLike = None) -> Data:
    """Decode the bytes of a .npy file. Nothing is ever unpickled.

    Args:
        data: The file's contents, as a one-dimensional uint8 array. An eager call also takes
            `bytes`.
        dtype: The output's dtype, to which values are rounded and clamped as by `cast`. The default
            is the files' own, which they must then share.

    Examples:
        >>> np.save(file := BytesIO(), np.array([[1.5, 300]]))
        >>> decode_numpy(file.getvalue(), dtype="uint8")
        array([[  2, 255]], dtype=uint8)
    """
    wanted = read.dtype_of(dtype)
    run, (contents, names) = current(), encoded_files(data)
    if not run.size:
        raise NotYetKnown

    def view(i: int) -> Array:
        with reading(names[i]):
            head = BytesIO(contents[i][: npy.header_length(contents[i][:12].tobytes())].data)
            header, offset = npy_regions.numeric_header(head, len(contents[i]))
        return npy_regions.values_of(contents[i], header, offset)

    arrays = run.each(view, brief=True)
    stored = [dtypes.of(array.dtype) for array in arrays]
    if wanted and len(set(stored)) > 1:
        arrays, stored = [_converted(array, wanted) for array in arrays], [wanted] * run.size
    check_alike(stored, [array.shape for array in arrays], "pass dtype to convert them")
    x = Lazy.of(Batch(arrays)).placed(run.place)
    return x._replace(term=pointwise.cast(x.term, wanted or x.dtype))


def _converted(array: Array, dtype: dtypes.DType) -> Array:
    x = Lazy.of(Batch([array]))
    converted: Array = x._replace(term=pointwise.cast(x.term, dtype)).batch()[0]
    return converted
