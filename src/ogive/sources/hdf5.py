"""HDF5 files, through h5py."""

import os
from collections.abc import Hashable, Iterator
from contextlib import contextmanager, suppress
from math import prod
from operator import floordiv, lt
from typing import Any

import numpy as np

from ogive.core.boxes import Box
from ogive.core.dtypes import Array
from ogive.core.errors import missing_extra
from ogive.core.messages import argument
from ogive.sources import netcdf
from ogive.sources.chunked import ChunkedSample, Fetch, Unreadable
from ogive.sources.coordinates import REFERENCES, Coordinates
from ogive.sources.faults import FormatError, damaged, not_a, truncated, unsupported
from ogive.sources.filesystem import LOCAL, Stamp, Stream, is_file, kind_of, real_path, stamp_of
from ogive.sources.formats import Entry, File, Unmeasurable
from ogive.sources.options import Options
from ogive.sources.packing import CF_ATTRIBUTES, Packing, missing_tags
from ogive.sources.ranges import Extent, Range, expect, extents_of
from ogive.sources.raw import Header, RawSample, header_of, reopened
from ogive.sources.sample import Role

try:
    import h5py
except ImportError as error:
    raise missing_extra("reading HDF5 files needs h5py", "hdf5") from error

with suppress(ImportError):
    import hdf5plugin  # type: ignore[import-not-found]  # noqa: F401  (It registers filters.)

_DEEPEST_VIRTUAL = 16
_MOST_PLACES = 1 << 20
_NEEDS_DISK = (
    "it refers to other files; copy them all to a local disk, or "
    + argument("exclude")
    + " the entry"
)


class _Dataset(ChunkedSample):
    key: str
    stamp: Stamp
    places: Array | None = None
    """For a remote file, the range of each chunk by its position in the grid of chunks."""

    def extents(self, reads: list[Box]) -> tuple[Extent, ...]:
        return extents_of(self.fs, self.path, *(x for box in reads for x in self._ranges(box)))

    def _ranges(self, box: Box) -> Iterator[Range]:
        if self.places is not None:
            yield from map(tuple, self.places[self.chunks_of(box)].reshape(-1, 2).tolist())

    @contextmanager
    def opened(self) -> Iterator[Fetch]:
        # Each chunk is read only once, so the cache needs room for just one. With less, HDF5 would
        # read a chunk one row at a time.
        cache = prod(self.chunks) * self.header.dtype.itemsize
        with (
            reopened(self.fs, self.path, self.stamp) as stream,
            h5py.File(self.fs.local_path(self.path) or stream, "r", rdcc_nbytes=cache) as root,
        ):
            dataset = root[self.key]

            def fetch(box: Box, out: Array) -> Array:
                expect(stream, self._ranges(box), out.nbytes // 2)
                return _fetch(dataset, box, out)

            yield fetch


def _chunk_places(dataset: Any) -> Array | None:
    """Return the range of each chunk, which is empty if the chunk was never written."""
    if dataset.chunks is None or not hasattr(dataset.id, "chunk_iter"):  # HDF5 1.10 may lack it.
        return None
    grid = [-(-size // step) for size, step in zip(dataset.shape, dataset.chunks, strict=True)]
    if prod(grid) > _MOST_PLACES:
        return None
    places = np.zeros((*grid, 2), np.int64)

    def record(chunk: Any) -> None:
        cell = tuple(map(floordiv, chunk.chunk_offset, dataset.chunks))
        if all(map(lt, cell, grid)):
            places[cell] = chunk.byte_offset, chunk.byte_offset + chunk.size

    dataset.id.chunk_iter(record)
    return places


def _fetch(dataset: Any, box: Box, out: Array) -> Array:
    try:
        dataset.read_direct(out, box or None)
    except OSError as error:
        # A filter may be optional and unused, so a missing one matters only once a read has failed.
        _check_filters(dataset)
        if "filter returned failure" in str(error):
            raise damaged(
                f"a chunk of {dataset.name[1:]!r} does not decompress, or fails its checksum"
            ) from error
        raise
    return out


def _check_filters(dataset: Any) -> None:
    plist = dataset.id.get_create_plist()
    for code, _, _, label in map(plist.get_filter, range(plist.get_nfilters())):
        if not h5py.h5z.filter_avail(code):
            name = label.decode(errors="replace").split(";")[0] or "unnamed"
            raise unsupported(
                f"its entry {dataset.name[1:]!r} without HDF5 filter {code} ({name})",
                "`pip install hdf5plugin` adds the usual filters, and HDF5_PLUGIN_PATH can name a "
                "folder of others",
            ) from None


def entries(file: File, options: Options, named_netcdf: bool = False) -> list[Entry]:
    """`named_netcdf` says that the file has netCDF's extension, so its coordinates are not data."""
    with options.fs.open(file.path) as stream:
        stamp = stamp_of(options.fs, file.path, stream)
        with _root(options.fs.local_path(file.path), stream) as root:
            lister = _Lister(root, file.path, stamp, options, named_netcdf or netcdf.wrote(root))
            return lister.coordinates.marked(lister.below(root.id, "", set()), named_netcdf)


def _root(local: str | None, stream: Stream) -> Any:
    """Open a file with h5py, by its `local` path if it has one, and explain the usual failures."""
    try:
        return h5py.File(local or stream, "r")
    except BlockingIOError:
        raise FormatError("another process has it open for writing; close it there") from None
    except OSError as error:
        if "file signature not found" in str(error):
            stream.seek(0)
            raise not_a("an HDF5 file", stream.read(64)) from None
        if "truncated file" in str(error):
            raise truncated("it is shorter than its header says") from error
        if "h5clear" in str(error):
            raise FormatError(
                "it is marked as open for writing; close it there or, if its writer has ended, "
                "clear the mark with `h5clear -s`"
            ) from error
        raise


class _Lister:
    """Walks one file. HDF5 itself opens any others that it refers to, and only on a local disk."""

    def __init__(
        self, root: Any, path: str, stamp: Stamp, options: Options, is_netcdf: bool
    ) -> None:
        self.coordinates = Coordinates()
        self._path, self._stamp, self._options = path, stamp, options
        self._netcdf, self._filename = is_netcdf, root.filename
        local = options.fs.local_path(path)
        self._on_disk, self._own = local is not None, path if local is None else _place(local)

    def below(self, group: Any, prefix: str, seen: set[Hashable]) -> Iterator[Entry]:
        """Yield the datasets in a group, following links. `seen` stops links that form a loop."""
        if (identity := self._identity(group)) in seen:
            return
        seen.add(identity)
        self._add_references(prefix, group, h5py.Group)
        links: list[tuple[bool, bytes]] = []
        soft = h5py.h5l.TYPE_SOFT
        group.links.iterate(lambda name, link: links.append((link.type == soft, name)), info=True)
        for _, name in sorted(links):  # A dataset's own name comes before its aliases.
            key = prefix + name.decode(errors="surrogateescape")
            if not self._on_disk and group.links.get_info(name).type == h5py.h5l.TYPE_EXTERNAL:
                yield Unreadable(key, self._path, _NEEDS_DISK)
                continue
            try:
                node = h5py.h5o.open(group, name)
            except (KeyError, RuntimeError):
                if group.links.get_info(name).type == h5py.h5l.TYPE_HARD:
                    raise
                target = group.links.get_val(name)
                target = os.fsdecode(target if isinstance(target, bytes) else b":".join(target))
                yield Unreadable(key, self._path, _lost(f"it links to {target}"))
                continue
            if isinstance(node, h5py.h5g.GroupID):
                yield from self.below(node, key + "/", seen)
            elif isinstance(node, h5py.h5d.DatasetID):
                if h5py.h5a.exists(node, b"NAME") and netcdf.is_placeholder(h5py.Dataset(node)):
                    continue
                entry: Entry
                try:
                    entry = self._entry(key, node)
                except FormatError as error:
                    entry = Unreadable(key, self._path, str(error))
                entry.name = prefix + netcdf.variable_name(key.removeprefix(prefix))
                self._add_references(entry.name, node, h5py.Dataset)
                yield entry

    def _add_references(self, key: str, node: Any, wrapper: Any) -> None:
        """Take in what the attributes of a group or a dataset say about coordinates."""
        if h5py.h5a.get_num_attrs(node):
            held, found = wrapper(node).attrs, {}
            for name in "CLASS", *REFERENCES:
                if h5py.h5a.exists(node, name.encode()):
                    with suppress(OSError, TypeError):  # h5py cannot read every type.
                        found[name] = held[name]
            self.coordinates.add(key, found, "DIMENSION_SCALE" in str(found.get("CLASS")))

    def _entry(self, key: str, node: Any) -> Entry:
        try:
            stored, shape = node.dtype, node.shape
        except (TypeError, ValueError):
            return Unmeasurable(
                key, self._path, "a type that NumPy lacks; " + argument("exclude") + " it"
            )
        if stored.kind == "O" or shape is None:
            reason: str = "text, references, ragged rows or nothing; " + argument("exclude") + " it"
            return Unmeasurable(key, self._path, reason)
        if stored.subdtype:
            reason = "elements that are arrays; save their axes as axes of the dataset"
            return Unmeasurable(key, self._path, reason)
        if isinstance(header := header_of(stored, shape), str):
            return Unmeasurable(key, self._path, header)
        identity = self._identity(node)
        sample: RawSample | _Dataset | None
        sample = self._plain(key, node, header) if identity[0] == self._own else None
        sources: frozenset[Hashable] = frozenset()
        if sample is None:
            dataset = h5py.Dataset(node)
            sources = self._sources(dataset, 0)
            chunks = dataset.chunks or (1,) * len(shape)
            sample = _Dataset(key, self._path, header, chunks, self._options)
            sample.key, sample.stamp = key, self._stamp
            if not self._on_disk:
                sample.places = _chunk_places(dataset)
            sample.compressed = (
                dataset.chunks is not None and sample.nbytes > node.get_storage_size()
            )
        sample.role = Role(identity, sources, linked=bool(sources) or identity[0] != self._own)
        if not (self._netcdf or h5py.h5a.get_num_attrs(node)):
            return sample
        attributes = _attributes(h5py.Dataset(node), self._netcdf)
        return Packing.of_cf(attributes, header.dtype, self._options).applied(sample)

    def _plain(self, key: str, node: Any, header: Header) -> RawSample | None:
        """Return a contiguous dataset as a `RawSample`, which threads read without HDF5's lock."""
        offset = node.get_offset()
        if offset is None or node.get_storage_size() != header.nbytes:
            return None
        if node.get_type() != h5py.h5t.py_create(header.stored, logical=True):
            return None
        return RawSample(key, self._path, self._stamp, offset, header, self._options)

    def _sources(self, dataset: Any, depth: int) -> frozenset[Hashable]:
        """Return the identities of a virtual dataset's sources, and check that they exist.

        HDF5 would silently give the fill value for a missing source.
        """
        if not self._on_disk and (dataset.external or dataset.is_virtual):
            raise FormatError(_NEEDS_DISK)
        if dataset.external:
            _check_external(dataset)
        if not dataset.is_virtual:
            self._note_gaps(dataset, _is_written(dataset))
            return frozenset()
        if depth > _DEEPEST_VIRTUAL:
            raise damaged("it is a virtual dataset that draws on itself")
        found: set[Hashable] = set()
        covered = 0
        plist, home = dataset.id.get_create_plist(), dataset.file.filename
        for index in range(plist.get_virtual_count()):
            name, key = plist.get_virtual_filename(index), plist.get_virtual_dsetname(index)
            try:
                with h5py.File(_resolved(name, home), "r") as other:
                    source = other[key]
                    count = _mapped(plist, index, source.shape)
                    found |= self._sources(source, depth + 1) or {self._identity(source.id)}
            except (OSError, LookupError, AttributeError):
                what = f"it is a virtual dataset that draws on {name}:{key}"
                raise FormatError(_lost(what)) from None
            covered += count
        self._note_gaps(dataset, covered >= dataset.size)
        return frozenset(found)

    def _note_gaps(self, dataset: Any, whole: bool) -> None:
        """Note a dataset that was not written in full, unless its fill value counts as missing."""
        if whole:
            return
        fill = dataset.fillvalue
        tags = missing_tags(_attributes(dataset, self._netcdf)) if self._options.use_tags else []
        with np.errstate(over="ignore"):  # A tag may be too large for the dataset's type.
            is_missing = any(np.isnan(fill) if tag != tag else fill == tag for tag in tags)
        if not is_missing:
            remark = "has parts that were never written, which count as its fill value"
            path = dataset.file.filename if self._on_disk else self._path
            self._options.note_once(f"{path}:{dataset.name}", remark)

    def _identity(self, node: Any) -> tuple[str, int]:
        """Return a node's file and object number, which are the same under each of its names."""
        path = os.fsdecode(h5py.h5f.get_name(node))
        file = self._own if path == self._filename else _place(path)
        return file, h5py.h5g.get_objinfo(node).objno


def _attributes(dataset: Any, is_netcdf: bool) -> dict[str, Any]:
    """Return a dataset's CF attributes, with the `_FillValue` that netCDF implies."""
    held = dataset.attrs
    names = set(held)
    found = {name: held[name] for name in CF_ATTRIBUTES if name in names}
    if (fill := netcdf.default_fill(dataset, names, is_netcdf)) is not None:
        found.setdefault("_FillValue", fill)
    return found


def _check_external(dataset: Any) -> None:
    """Check the raw files that hold a dataset's values. HDF5 pads a short one with zeros."""
    left = dataset.nbytes
    for name, start, size in dataset.external:
        if left > 0 and (
            not is_file(LOCAL, name) or LOCAL.info(name).size < start + min(size, left)
        ):
            raise FormatError(_lost(f"it keeps its values in {name}"))
        left -= size


def _is_written(dataset: Any) -> bool:
    """Return whether storage has been allocated for all of a dataset."""
    if dataset.chunks is None:
        return bool(dataset.id.get_storage_size() or not dataset.size)
    grid = (-(-size // step) for size, step in zip(dataset.shape, dataset.chunks, strict=True))
    return bool(dataset.id.get_num_chunks() >= prod(grid))


def _mapped(plist: Any, index: int, shape: tuple[int, ...]) -> int:
    """Return how many values one mapping takes from a source, which must have them all."""
    space, target = plist.get_virtual_srcspace(index), plist.get_virtual_vspace(index)
    hyperslab = space.get_select_type() == h5py.h5s.SEL_HYPERSLABS
    if hyperslab and space.is_regular_hyperslab():
        _, _, count, block = space.get_regular_hyperslab()
        if h5py.h5s.UNLIMITED in count + block:
            return prod(shape)  # The mapping grows with its source.
    count = int(target.get_select_npoints())
    last = space.get_select_bounds()[1] if hyperslab else ()
    if count > prod(shape) or any(at >= size for at, size in zip(last, shape, strict=False)):
        raise IndexError
    return count


def _resolved(name: str, home: str) -> str:
    """Return the file that HDF5 finds for a source of a virtual dataset in the file `home`."""
    if name == ".":
        return home
    if os.path.isabs(name) and not kind_of(LOCAL, name):
        name = os.path.basename(name)
    beside = os.path.join(os.path.dirname(home), name)
    return beside if kind_of(LOCAL, beside) else name


def _place(path: str) -> str:
    """Return a path with the links in its folders resolved."""
    return os.path.join(real_path(LOCAL, os.path.dirname(path)), os.path.basename(path))


def _lost(what: str) -> str:
    return (
        f"{what}, which is missing or incomplete; restore that, or "
        + argument("exclude")
        + " the entry"
    )
