"""Stored values that stand for others: scaled, or marked as missing."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any

import numpy as np

from ogive.core import dtypes
from ogive.core.dtypes import Array
from ogive.sources.faults import FormatError
from ogive.sources.options import Options
from ogive.sources.sample import Part, Sample, Slab

CF_ATTRIBUTES = ("scale_factor", "add_offset", "_FillValue", "missing_value", "_Unsigned")


@dataclass(frozen=True)
class Packing:
    """A value is `stored * scale + offset`, unless `stored` is one of `missing`."""

    scale: float = 1.0
    offset: float = 0.0
    missing: tuple[float, ...] = ()
    unsigned: bool = False
    """Whether signed integers hold the bits of unsigned ones."""

    @property
    def scales(self) -> bool:
        return (self.scale, self.offset) != (1, 0)

    @classmethod
    def of_cf(cls, attributes: Mapping[str, Any], options: Options) -> "Packing":
        """Read the attributes of the CF conventions, which netCDF and xarray write."""
        found = {key: _numbers(attributes, key) for key in CF_ATTRIBUTES[:4] if key in attributes}
        scale, offset = found.get("scale_factor", [1.0]), found.get("add_offset", [0.0])
        if len(scale) != 1 or len(offset) != 1 or not np.isfinite(scale + offset).all():
            raise FormatError("its scale_factor and add_offset are not one finite number each")
        tags = found.get("_FillValue", []) + found.get("missing_value", [])
        missing = tuple(dict.fromkeys(tags)) if options.use_tags else ()
        unsigned = "true" in str(attributes.get("_Unsigned")).lower()
        return cls(float(scale[0]), float(offset[0]), missing, unsigned)

    def applied(self, sample: Sample) -> Sample:
        """Return `sample`, whose dtype is known, with the values that its own stand for."""
        return sample if self == _PLAIN else _Unpacked(sample, self)


_PLAIN = Packing()


def _numbers(attributes: Mapping[str, Any], key: str) -> list[float]:
    try:
        values = np.ravel(attributes[key])
        return list((values if values.dtype.kind in "iu" else values.astype(float)).tolist())
    except (TypeError, ValueError):
        raise FormatError(f"its {key} is {attributes[key]!r}, which is not a number") from None


class _Unpacked(Sample):
    def __init__(self, packed: Sample, packing: Packing) -> None:
        from ogive.kernels.coding import held

        assert packed.dtype is not None
        self.name, self.path, self.nbytes = packed.name, packed.path, packed.nbytes
        self.shape, self.role, self.compressed = packed.shape, packed.role, packed.compressed
        self._packed, self._packing = packed, packing
        self._stored, missing = packed.dtype, packing.missing
        if packing.unsigned and packed.dtype.kind == "i":
            self._stored = dtypes.magnitude(packed.dtype)
            missing = tuple(tag + 256**packed.dtype.itemsize if tag < 0 else tag for tag in missing)
        self._missing = [tag for each in missing if (tag := held(each, self._stored)) is not None]
        self.dtype = dtypes.FLOAT64 if packing.scales else self._stored

    def load(self) -> Slab:
        slab = self._unpacked(self._packed.load())
        if self._packing.scales and slab.hidden is not None:
            slab.values[slab.hidden] = np.nan  # Scaled, a fill value would look like any other.
        return slab

    def parts(self, limit: int) -> Iterator[Part]:
        if self._packing.scales:
            limit = limit * self._stored.itemsize // 8
        return (Part(part.nbytes, partial(self._read, part)) for part in self._packed.parts(limit))

    def _read(self, part: Part) -> Iterator[Slab]:
        return (self._unpacked(slab) for slab in part.read())

    def _unpacked(self, slab: Slab) -> Slab:
        packing, values = self._packing, slab.values
        if self._stored is not slab.dtype:
            values = values.view(self._stored.storage.newbyteorder(values.dtype.byteorder))
            top = 256**self._stored.itemsize - 1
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
