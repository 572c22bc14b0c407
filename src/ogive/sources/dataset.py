"""`open` and `Dataset`: files as a sequence of arrays."""

import operator
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Literal, SupportsIndex

import numpy as np

from ogive.core import dtypes
from ogive.core.checks import choice, flag
from ogive.core.dtypes import Array
from ogive.core.errors import ArgumentTypeError, AxisError, BadFileError, DataError
from ogive.core.messages import argument
from ogive.sources.catalog import Catalog, build
from ogive.sources.faults import counted, note, some
from ogive.sources.formats import KINDS
from ogive.sources.listing import PathLike, as_paths
from ogive.sources.options import CsvOptions, Options
from ogive.sources.selection import Globs, as_globs


class Dataset:
    """The arrays in some files, each read when it is asked for. `ogive.open` makes one.

    It holds no open file, pickles, and works as a torch map-style dataset.
    """

    __slots__ = ("_catalog", "_names")

    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        self._names = tuple(sample.name for sample in catalog.samples)

    @property
    def names(self) -> tuple[str, ...]:
        """Each sample's name: a file's relative path, a key or tensor name, or `file:key`."""
        return self._names

    @property
    def layout(self) -> str | None:
        """The letters of each sample's axes: "HWC" for images, "NC" for tables, and so on."""
        return self._catalog.layout

    @property
    def channels(self) -> tuple[str, ...] | None:
        """The name of each channel of a table: its column's, or `state[0]` within a list."""
        tables = self._catalog.tables
        return tables[0].channels if tables else None

    def __len__(self) -> int:
        return len(self._names)

    def __getitem__(self, index: SupportsIndex) -> Array:
        """Read one sample into a new C-contiguous array. A bad file raises, even under "skip"."""
        try:
            sample = self._catalog.samples[operator.index(index)]
        except TypeError:
            raise ArgumentTypeError(
                f"a Dataset's index is an integer, not {index!r}; "
                "dataset.names.index(name) finds a name's"
            ) from None
        except IndexError:
            raise AxisError(
                f"index {index} is out of range for {counted(len(self), 'sample')}"
            ) from None
        slab = sample.load()
        values = dtypes.to_numpy(slab.values, slab.dtype)
        if self._catalog.unit and slab.dtype.kind == "i":
            raise DataError(
                argument("unit", True)
                + f" is ambiguous for {sample.name}, which holds signed integers "
                f"({slab.dtype}); leave " + argument("unit") + " out and scale the values yourself"
            )
        if self._catalog.unit and slab.full_scale is not None:
            exact = np.float32 if slab.dtype.itemsize <= 2 else np.float64
            scaled = np.divide(values, exact(slab.full_scale), dtype=exact, order="C")
            values = np.asarray(scaled, np.float32)
        return np.require(values, requirements=["C", "W"])

    def __iter__(self) -> Iterator[Array]:
        return (values for _, values in self.items())

    def items(self) -> Iterator[tuple[str, Array]]:
        """Yield each name with its array. Under "skip", bad files are left out with a note."""
        for index, name in enumerate(self._names):
            try:
                values = self[index]
            except BadFileError as error:
                if not self._catalog.skip:
                    raise
                note(f"skipped: {error}")
            else:
                yield name, values

    def __repr__(self) -> str:
        what = self._catalog.subject(len(self))
        layout = f" ({self.layout})" if self.layout else ""
        return f"<ogive.Dataset of {what}{layout}: {some(self._names)}>"


def open(
    path_or_glob_or_list: PathLike | Iterable[PathLike],
    *,
    kind: str | None = None,
    select: Globs = None,
    exclude: Globs = None,
    color: str = "rgb",
    unit: bool = False,
    nodata: float | Literal["auto"] | None = "auto",
    sample_rate: int | None = None,
    mono: bool = False,
    delimiter: str | None = None,
    header: int | Literal["none"] | None = None,
    decimal: str | None = None,
    quote: str | Literal[False] | None = None,
    on_error: str = "raise",
) -> Dataset:
    """Find images, audio, video, volumes, tables, arrays or checkpoints, as a `Dataset`.

    Args:
        path_or_glob_or_list: Files, folders (searched recursively) or glob patterns.
        kind: "image", "audio", "video", "volume", "table", "array" or "checkpoint". By default,
            the kind with most files.
        select: Globs over the names of files, tensors, arrays or columns; only matches are read.
        exclude: Globs over the same names; matches are left out.
        color: "rgb", "gray" or "unchanged". Rasters keep every band whatever this is.
        unit: Map unsigned integers to 0..1, each sample by its own bit depth.
        nodata: The value that statistics leave out: a number, "auto" for each file's own tag,
            or None to ignore tags.
        sample_rate: Resample audio to this many frames a second. Mixed rates need it.
        mono: Average the channels of audio. Mixed numbers of channels need it.
        delimiter: The character between a CSV's fields, or "whitespace" for any run of it.
            This and the next three are worked out from each file if they are None.
        header: The row of a CSV that names its columns, counted from 0 without blank lines,
            or "none" (or False) if it has none. Unlike in pandas, None does not say that.
        decimal: A CSV's decimal mark, "." or ",". The other may then separate thousands.
        quote: The character that encloses a CSV's fields, or "none" (or False).
        on_error: "raise", or "skip" to leave out broken files and list them in `Stats.skipped`.
    """
    csv = CsvOptions.checked(delimiter, header, decimal, quote)
    options = replace(Options.checked(color, nodata, sample_rate, mono), csv=csv)
    return alike(listed(path_or_glob_or_list, kind, select, exclude, options, unit, on_error))


def listed(
    paths: PathLike | Iterable[PathLike],
    kind: str | None,
    select: Globs,
    exclude: Globs,
    options: Options,
    unit: bool,
    on_error: str,
) -> Dataset:
    """Do what `open` does, but let recordings and tables differ, for those who take them apart."""
    if kind is not None:
        choice("kind", kind, KINDS)
    choice("on_error", on_error, ("raise", "skip"))
    unit = flag("unit", unit)
    catalog = build(
        as_paths(paths),
        kind=kind,
        select=as_globs("select", select),
        exclude=as_globs("exclude", exclude),
        options=options,
        unit=unit,
        skip=on_error == "skip",
    )
    return Dataset(catalog)


def alike(dataset: Dataset) -> Dataset:
    """Return `dataset`, unless it mixes sample rates, numbers of audio channels or columns."""
    if tables := dataset._catalog.tables:
        from ogive.sources.tables.choice import pooled

        return Dataset(replace(dataset._catalog, samples=tuple(pooled(tables))))
    if dataset._catalog.kind == "audio":
        from ogive.sources.audio.reader import check_alike

        check_alike(dataset._catalog.samples)
    return dataset


def catalog_of(dataset: Dataset) -> Catalog:
    """Return the samples and options behind `dataset`, for the code that measures it."""
    return dataset._catalog
