"""`open` and `Dataset`: files as a sequence of arrays."""

import operator
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any, Literal, SupportsIndex

import numpy as np

from ogive.core import dtypes
from ogive.core.checks import choice, flag
from ogive.core.dtypes import Array
from ogive.core.errors import ArgumentTypeError, AxisError, BadFileError, DataError
from ogive.core.messages import argument
from ogive.sources.catalog import Catalog, Sieve, build
from ogive.sources.faults import counted, note, some
from ogive.sources.filesystem import remote_of
from ogive.sources.formats import KINDS
from ogive.sources.listing import PathLike, as_paths
from ogive.sources.locations import located
from ogive.sources.options import CsvOptions, Options
from ogive.sources.prefetch import with_downloads
from ogive.sources.selection import Globs, as_globs


class Dataset:
    """A sequence of arrays that are stored in files. `ogive.open` makes one.

    Each array is called a sample: an image, a recording, a video, a volume, a table, or one array
    or tensor of a file that holds several. `dataset[i]` reads one sample, iterating reads each in
    turn, and `len(dataset)` counts them. Passing the dataset to `ogive.summarize` or
    `ogive.quantile` streams its values, so it may be larger than memory.

    A dataset holds no open file and can be pickled, so it also works as a map-style dataset for
    PyTorch's `DataLoader`.
    """

    __slots__ = ("_catalog", "_names")

    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        self._names = tuple(map(operator.attrgetter("name"), catalog.samples))

    @property
    def names(self) -> tuple[str, ...]:
        """Each sample's name: a file's relative path, a key or tensor name, or `file:key`."""
        return self._names

    @property
    def layout(self) -> str | None:
        """A letter for each axis of a sample, or None for arrays and checkpoints.

        It is "HWC" for images, "tC" for audio, "FHWC" for video and "NC" for tables. For volumes
        it is "DHW" or "DHWC", if all have three axes or all have four.
        """
        return self._catalog.layout

    @property
    def channels(self) -> tuple[str, ...] | None:
        """The name of each channel of a table, or None for other kinds of data.

        A channel has its column's name. A column of lists gives `state[0]`, `state[1]` and so on.
        """
        tables = self._catalog.tables
        return tables[0].channels if tables else None

    def __len__(self) -> int:
        return len(self._names)

    def __getitem__(self, index: SupportsIndex) -> Array:
        """Read one sample into a new, writable, C-contiguous NumPy array.

        Args:
            index: The sample's position, which may be negative. `names.index(name)` finds the
                position of a name.

        Raises:
            BadFileError: The file cannot be read. This is raised even with `on_error="skip"`.
            IndexError: There is no such sample.
        """
        try:
            sample = self._catalog.samples[operator.index(index)]
        except TypeError:
            raise ArgumentTypeError(
                f"a Dataset's index is an integer, not {index!r}; "
                "dataset.names.index(name) gives the index of a name"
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
        """Yield the name and the array of each sample, in order.

        With `on_error="skip"`, a broken file is left out, and a warning is logged to the `ogive`
        logger. Iterating over the dataset itself does the same, and yields only the arrays.
        """
        if archives := self._catalog.archives:
            from ogive.sources.archives.order import make_room, paths_of

            paths = paths_of(self._catalog.samples)
            make_room(archives, paths, "iterating by name", shuffled=False)
        for index, (sample, _downloads) in enumerate(with_downloads(self._catalog.samples)):
            try:
                values = self[index]
            except BadFileError as error:
                if not self._catalog.skip:
                    raise
                note(f"skipped: {error}")
            else:
                yield sample.name, values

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
    storage_options: Mapping[str, Any] | None = None,
) -> Dataset:
    """Find images, audio, video, volumes, tables, arrays or checkpoints, as a `Dataset`.

    This lists the files and reads what is needed to know their shapes. Values are read when a
    sample is indexed or measured, and images are not opened until then. A dataset holds one kind
    of data. Data files that are left out, and guesses about a CSV, are reported as warnings to the
    `ogive` logger.

    Args:
        path_or_glob_or_list: Files, folders or glob patterns, alone or in a list. Folders are
            searched recursively in sorted order, without hidden files. Each may be a URL that
            fsspec opens, such as `s3://bucket/images`. A tar or zip archive counts as a folder.
        kind: "image", "audio", "video", "volume", "table", "array" or "checkpoint". By default,
            the kind with most files. If there are no such files, "image" and "audio" decode a
            column of Parquet or Arrow files, with a sample for each row.
        select: Globs over the names of files, tensors, arrays or columns; only matches are read.
        exclude: Globs over the same names; matches are left out.
        color: The channels of images and video: "rgb", "gray" or "unchanged". Rasters, such as
            GeoTIFFs, keep every band whatever this is.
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
        storage_options: What fsspec's driver needs for the URLs, such as `{"anon": True}`. It
            adds to fsspec's own configuration and the environment.

    Returns:
        A `Dataset` with at least one sample.

    Raises:
        MissingFileError: A path does not exist, or the search finds no file of the kind asked for.
        BadFileError: A file is damaged or cannot be read, and `on_error` is "raise".
        DataError: Nothing is left to read, or the files cannot be pooled: they mix sample rates,
            numbers of audio channels or sets of columns.
        ArgumentError: An argument's value is not allowed, or `select` matches nothing.
        MissingExtraError: The library that reads the format or the URL is not installed.
        StorageError: A request for a URL failed or was refused.
    """
    csv = CsvOptions.checked(delimiter, header, decimal, quote)
    options = replace(Options.checked(color, nodata, sample_rate, mono), csv=csv)
    fs, paths = located(as_paths(path_or_glob_or_list), storage_options)
    return alike(listed(paths, kind, select, exclude, replace(options, fs=fs), unit, on_error))


def listed(
    paths: PathLike | Iterable[PathLike],
    kind: str | None = None,
    select: Globs = None,
    exclude: Globs = None,
    options: Options | None = None,
    unit: bool = False,
    on_error: str = "raise",
    sieve: Sieve | None = None,
) -> Dataset:
    """Do what `open` does, without checking that recordings or tables can be pooled.

    `ogive stats --each` measures them separately, so they may differ.
    """
    if kind is not None:
        choice("kind", kind, KINDS)
    choice("on_error", on_error, ("raise", "skip"))
    unit = flag("unit", unit)
    options = options or Options()
    fs, paths = located(as_paths(paths), fs=options.fs)
    if remote := remote_of(fs):
        remote.describe(paths)
    catalog = build(
        paths,
        kind=kind,
        select=as_globs("select", select),
        exclude=as_globs("exclude", exclude),
        options=options if fs is options.fs else replace(options, fs=fs),
        unit=unit,
        skip=on_error == "skip",
        sieve=sieve,
    )
    return Dataset(catalog)


def alike(dataset: Dataset) -> Dataset:
    """Return `dataset` ready for pooling, with the columns of its tables in one order.

    Raise if it mixes sample rates, numbers of audio channels or sets of columns.
    """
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
