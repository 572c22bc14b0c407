"""Packed values, as in CF and NIfTI: a scale, an offset, and values that mark missing data."""

import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any

import numpy as np

from ogive.core import dtypes
from ogive.core.axes import Axes
from ogive.core.boxes import Box
from ogive.core.dtypes import Array, DType
from ogive.core.messages import argument
from ogive.sources.faults import FormatError
from ogive.sources.filesystem import FileSystem
from ogive.sources.options import Options
from ogive.sources.sample import Part, RandomAccess, Sample, Slab

CF_ATTRIBUTES = ("scale_factor", "add_offset", "_FillValue", "missing_value", "_Unsigned", "units")
_TIME_UNITS = re.compile(r"(day|hour|minute|(milli|micro|nano)?second)s?( since .*)?")
_NOT_A_TIME = -(2**63)
"""How xarray stores NaT in 64-bit integers, without declaring it as a fill value."""


@dataclass(frozen=True)
class Packing:
    """A value is `stored * scale + offset`, unless `stored` is one of `missing`."""

    scale: float = 1.0
    offset: float = 0.0
    missing: tuple[float, ...] = ()
    unsigned: bool = False
    """Whether signed integers hold the bits of unsigned ones."""
    signed: bool = False
    """Whether unsigned integers hold the bits of signed ones."""

    @property
    def scales(self) -> bool:
        return (self.scale, self.offset) != (1, 0)

    @classmethod
    def of_cf(cls, attributes: Mapping[str, Any], dtype: DType, options: Options) -> "Packing":
        """Read the attributes of the CF conventions, which netCDF and xarray write."""
        scale = _numbers(attributes.get("scale_factor", 1))
        offset = _numbers(attributes.get("add_offset", 0))
        if len(scale) != 1 or len(offset) != 1 or not np.isfinite(scale + offset).all():
            raise FormatError(
                "its scale_factor and add_offset are not one finite number each; correct them, "
                "or " + argument("exclude") + " the entry"
            )
        tags = missing_tags(attributes)
        if dtype is dtypes.INT64 and _TIME_UNITS.fullmatch(attribute_text(attributes.get("units"))):
            tags.append(_NOT_A_TIME)
        missing = tuple(dict.fromkeys(tags)) if options.use_tags else ()
        flag = attribute_text(attributes.get("_Unsigned")).lower()
        unsigned = flag == "true" and dtype.kind == "i"
        signed = flag == "false" and dtype.kind == "u"
        return cls(float(scale[0]), float(offset[0]), missing, unsigned, signed)

    def applied(self, sample: Sample) -> Sample:
        """Wrap `sample`, whose dtype must be known, so that it gives unpacked values."""
        return sample if self == _PLAIN else _Unpacked(sample, self)


_PLAIN = Packing()


def missing_tags(attributes: Mapping[str, Any]) -> list[float]:
    """Return the stored values that CF attributes declare to be missing."""
    return [x for key in ("_FillValue", "missing_value") for x in _numbers(attributes.get(key, ()))]


def attribute_text(attribute: Any) -> str:
    """Return an attribute that HDF5 may hold as text, as bytes, or as an array of one of these."""
    if isinstance(attribute, np.ndarray) and attribute.size == 1:
        attribute = attribute.item()
    return attribute.decode(errors="replace") if isinstance(attribute, bytes) else str(attribute)


def _numbers(attribute: Any) -> list[float]:
    """Return the numbers in an attribute. Words such as "none" have none."""
    try:
        values = np.ravel(attribute)
        return list((values if values.dtype.kind in "iu" else values.astype(float)).tolist())
    except (TypeError, ValueError):
        return []


class _Unpacked(Sample):
    def __init__(self, packed: Sample, packing: Packing) -> None:
        from ogive.kernels.coding import held

        assert packed.dtype is not None
        self.name, self.path, self.nbytes = packed.name, packed.path, packed.nbytes
        self.shape, self.role, self.compressed = packed.shape, packed.role, packed.compressed
        self._packed, self._packing = packed, packing
        self._stored, missing = packed.dtype, packing.missing
        span = 256**packed.dtype.itemsize
        if packing.unsigned:
            self._stored = dtypes.magnitude(packed.dtype)
            missing = tuple(tag + span if tag < 0 else tag for tag in missing)
        elif packing.signed:
            self._stored = dtypes.named(packed.dtype.name.removeprefix("u"))
            missing = tuple(tag - span if tag >= span // 2 else tag for tag in missing)
        self._missing = [tag for each in missing if (tag := held(each, self._stored)) is not None]
        self.dtype = dtypes.FLOAT64 if packing.scales else self._stored

    def stored_in(self) -> Iterable[tuple[FileSystem, str]]:
        return self._packed.stored_in()

    def load(self) -> Slab:
        slab = self._unpacked(self._packed.load())
        if self._packing.scales and slab.hidden is not None:
            # After scaling, a fill value could not be recognised.
            slab.values[slab.hidden] = np.nan
        return slab

    def parts(self, limit: int) -> Iterator[Part]:
        return self._unpacking(self._packed.parts(self._packed_bytes(limit)))

    def parts_across(self, limit: int, axes: Axes) -> Iterator[Part] | None:
        parts = self._packed.parts_across(self._packed_bytes(limit), axes)
        return None if parts is None else self._unpacking(parts)

    @property
    def seekable(self) -> bool:
        return self._packed.seekable

    @contextmanager
    def random_access(self) -> Iterator[RandomAccess | None]:
        def read(box: Box, limit: int) -> Iterator[Slab]:
            assert packed is not None
            return map(self._unpacked, packed.read(box, self._packed_bytes(limit)))

        assert self.dtype is not None
        with self._packed.random_access() as packed:
            yield packed and replace(packed, itemsize=self.dtype.itemsize, read=read)

    def _packed_bytes(self, nbytes: int) -> int:
        return nbytes * self._stored.itemsize // 8 if self._packing.scales else nbytes

    def _unpacking(self, parts: Iterable[Part]) -> Iterator[Part]:
        return (Part(part.nbytes, partial(self._read, part), part.extents) for part in parts)

    def _read(self, part: Part) -> Iterator[Slab]:
        return (self._unpacked(slab) for slab in part.read())

    def _unpacked(self, slab: Slab) -> Slab:
        packing, values = self._packing, slab.values
        if self._stored is not slab.dtype:
            values = values.view(self._stored.storage.newbyteorder(values.dtype.byteorder))
            top = 256**self._stored.itemsize - 1 if self._stored.kind == "u" else None
            slab = replace(slab, values=values, dtype=self._stored, full_scale=top)
        if len(self._missing) == 1 and not packing.scales:
            return replace(slab, nodata=self._missing[0])
        if self._missing:
            marks = (np.isnan(values) if tag != tag else values == tag for tag in self._missing)
            slab = replace(slab, hidden=np.asarray(reduce(np.logical_or, marks)))
        if not packing.scales:
            return slab
        with np.errstate(all="ignore"):
            scaled: Array = values.astype(np.float64)
            if packing.scale != 1:
                scaled *= packing.scale
            if packing.offset:
                scaled += packing.offset
        return replace(slab, values=scaled, dtype=dtypes.FLOAT64, full_scale=None)
