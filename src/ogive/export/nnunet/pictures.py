"""Making a 2-D image give the numbers that nnU-Net gets from Pillow and tifffile."""

from dataclasses import replace

from ogive.export.nnunet.cases import RawDataset
from ogive.sources.catalog import Catalog
from ogive.sources.faults import FormatError, reading
from ogive.sources.filesystem import Stream
from ogive.sources.images.decode import module_for

_REMEDY = "use nnU-Net's own nnUNetv2_extract_fingerprint"


def matched(image: Catalog, dataset: RawDataset, is_labels: bool) -> Catalog:
    """Return the catalog of one file, to be read as nnU-Net reads it. Raise if it cannot be."""
    (sample,) = image.samples
    if is_labels and dataset.ending != ".tif":
        return image
    with reading(sample.path, "images"), dataset.options.fs.open(sample.path) as stream:
        head = stream.read(64)
        plain = _has_one_band(stream) if module_for(head) == "tiff" else _has_one_bit(head)
    return replace(image, samples=(sample.as_stored(),)) if plain else image


def _has_one_band(stream: Stream) -> bool:
    """tifffile neither applies a palette, nor inverts or stretches grey."""
    import tifffile

    stream.seek(0)
    with tifffile.TiffFile(stream) as file:
        series = file.series[0]
        if series.axes not in ("YX", "YXS", "SYX"):
            raise FormatError(
                f"it is a stack of shape {series.shape}, but ogive takes only 2-D TIFFs; convert "
                f"the dataset to NIfTI, or {_REMEDY}"
            )
        return bool(series.axes == "YX")


def _has_one_bit(head: bytes) -> bool:
    """Pillow reads black and white as 0 and 1, where ogive would give 0 and 255."""
    if head.startswith(b"BM") and head[28:30] == b"\x01\x00":
        raise FormatError(f"it is a BMP of one bit; save it as a PNG, or {_REMEDY}")
    if not head.startswith(b"\x89PNG") or len(head) < 26:
        return False
    bits, is_grey = head[24], head[25] == 0
    if bits == 16 and not is_grey:
        raise FormatError(
            "it has 16-bit colour, which nnU-Net cuts to 8 bits in a PNG; save the dataset as TIFF"
        )
    return bits == 1 and is_grey
