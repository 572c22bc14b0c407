"""NIfTI-1 and NIfTI-2 volumes: nibabel parses the header, and voxels follow in Fortran order."""

import gzip
from math import isfinite
from typing import Any

from ogive.sources.faults import FormatError, damaged, not_a, reading, truncated, unsupported
from ogive.sources.filesystem import FileSystem, Stamp, stamp_of
from ogive.sources.formats import Entry, File, Unmeasurable
from ogive.sources.options import Options
from ogive.sources.packing import Packing
from ogive.sources.raw import DEFLATE_RATIO, GzippedSample, RawSample, header_of, unzipping

_LONGEST_HEADER = 544
_CIFTI_INTENTS = range(3000, 3100)


class _Gzipped(GzippedSample):
    """Pickles of earlier releases know the class by this name."""


def read_header(fs: FileSystem, path: str) -> tuple[Any, Stamp, bool]:
    """Return nibabel's header of a file, the file's stamp, and whether it is gzipped."""
    with fs.open(path) as stream:
        stamp = stamp_of(fs, path, stream)
        head = stream.read(_LONGEST_HEADER)
        if zipped := head.startswith(b"\x1f\x8b"):
            stream.seek(0)
            with unzipping():
                head = gzip.GzipFile(fileobj=stream).read(_LONGEST_HEADER)
    with reading(path, "nifti"):
        return _parsed(head), stamp, zipped


def entries(file: File, options: Options) -> list[Entry]:
    fields, stamp, zipped = read_header(options.fs, file.path)
    size, _ = stamp
    if not 0 < fields["dim"][0] < 8 or "unknown" in fields.get_value_label("datatype"):
        raise damaged("its header gives no valid shape and data type")
    if (label := fields.get_value_label("datatype")) in ("binary", "RGB", "RGBA", "float128"):
        reason = f"{label} voxels; save them as integers or floats, with any colours along an axis"
        return [Unmeasurable(file.name, file.path, reason)]
    header = header_of(fields.get_data_dtype(), _shape(fields), fortran=True)
    if isinstance(header, str):
        return [Unmeasurable(file.name, file.path, header)]
    # If the stated offset is too small, the standard puts the voxels right after the header.
    offset = max(fields.get_data_offset(), fields.single_vox_offset)
    if offset + header.nbytes > size * (DEFLATE_RATIO if zipped else 1):
        raise truncated(f"its header claims {header.nbytes:,} bytes and the file has {size:,}")
    reader = _Gzipped if zipped else RawSample
    sample = reader(file.name, file.path, stamp, offset, header, options)
    if isfinite(fields["scl_slope"]) and fields["scl_slope"] and not isfinite(fields["scl_inter"]):
        raise damaged("its header has a scl_slope, but its scl_inter is not finite")
    slope, intercept = fields.get_slope_inter()
    return [sample if slope is None else Packing(slope, intercept).applied(sample)]


def _shape(fields: Any) -> tuple[int, ...]:
    """Return the shape that nibabel gives, which for CIFTI lacks the unused space and time."""
    shape: tuple[int, ...] = fields.get_data_shape()
    is_cifti = fields["sizeof_hdr"] == 540 and int(fields["intent_code"]) in _CIFTI_INTENTS
    return shape[4:] if is_cifti and shape[:4] == (1, 1, 1, 1) else shape


def _parsed(head: bytes) -> Any:
    import nibabel

    for version in nibabel.Nifti1Header, nibabel.Nifti2Header:
        size = version.sizeof_hdr
        for order, name in ("<", "little"), (">", "big"):
            if head[:4] != size.to_bytes(4, name):
                continue
            if len(head) < size:
                raise truncated("it ends inside its header")
            # nibabel's checks are mostly of geometry, and they print.
            fields = version(head[:size], order, check=False)
            if fields["magic"] == version.pair_magic:
                raise unsupported(
                    "a NIfTI header whose voxels lie in another file",
                    "name the two .hdr and .img, and join them with `nib-convert IN.hdr OUT.nii`",
                )
            if fields["magic"] != version.single_magic:
                raise FormatError("it is not a NIfTI volume with its header and voxels in one file")
            return fields
    raise not_a("a NIfTI volume", head)
