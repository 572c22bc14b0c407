"""NIfTI-1 and NIfTI-2 volumes: nibabel parses the header, and voxels follow in Fortran order."""

import gzip
from io import FileIO
from typing import Any

from ogive.sources.faults import Blame, FormatError, cut_short, not_a
from ogive.sources.formats import Entry, File, Unmeasurable
from ogive.sources.options import Options
from ogive.sources.packing import Packing
from ogive.sources.raw import DEFLATE_RATIO, RawSample, SerialSample, header_of, stamp_of

_LONGEST_HEADER = 544


class _Gzipped(SerialSample):
    compressed = True

    def unpacked(self, file: FileIO) -> gzip.GzipFile:
        return gzip.GzipFile(fileobj=file)


def entries(file: File, options: Options) -> list[Entry]:
    with FileIO(file.path) as stream:
        stamp = size, _ = stamp_of(stream)
        head = stream.read(_LONGEST_HEADER)
        if zipped := head.startswith(b"\x1f\x8b"):
            stream.seek(0)
            head = gzip.GzipFile(fileobj=stream).read(_LONGEST_HEADER)
    with Blame(file.path, "nifti"):
        fields = _parsed(head)
    if not 0 < fields["dim"][0] < 8 or "unknown" in fields.get_value_label("datatype"):
        raise FormatError("its header gives no valid shape and data type")
    header = header_of(fields.get_data_dtype(), fields.get_data_shape(), fortran=True)
    if isinstance(header, str):
        return [Unmeasurable(file.name, file.path, header)]
    # The standard puts the voxels straight after the header if the offset says less.
    offset = max(fields.get_data_offset(), fields.single_vox_offset)
    if offset + header.nbytes > size * (DEFLATE_RATIO if zipped else 1):
        raise cut_short(f"its header claims {header.nbytes:,} bytes and the file has {size:,}")
    reader = _Gzipped if zipped else RawSample
    sample = reader(file.name, file.path, stamp, offset, header, options.nodata)
    slope, intercept = fields.get_slope_inter()
    return [sample if slope is None else Packing(slope, intercept).applied(sample)]


def _parsed(head: bytes) -> Any:
    import nibabel

    for version in nibabel.Nifti1Header, nibabel.Nifti2Header:
        size = version.sizeof_hdr
        for order, name in ("<", "little"), (">", "big"):
            if head[:4] != size.to_bytes(4, name):
                continue
            if len(head) < size:
                raise cut_short("it ends inside its header")
            # nibabel's checks are mostly of geometry, and they print.
            fields = version(head[:size], order, check=False)
            if fields["magic"] != version.single_magic:
                raise FormatError("it is not a NIfTI volume with its header and voxels in one file")
            return fields
    raise not_a("a NIfTI volume", head)
