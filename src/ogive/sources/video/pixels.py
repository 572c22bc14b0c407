"""From a decoded frame to upright pixels of the file's own depth."""

import struct
from dataclasses import dataclass
from typing import Any, Self

import av
import numpy as np

from ogive.core.dtypes import Array
from ogive.core.errors import missing_extra
from ogive.sources.faults import FormatError, unsupported
from ogive.sources.images.limits import check_size
from ogive.sources.images.picture import Model, Picture
from ogive.sources.options import Options

_UNSPECIFIED, _RESERVED = 2, 3
# LeRobot pins PyAV 15, which converts on the calling thread, and with BT.601 whatever the tag.
_RECENT = int(av.__version__.partition(".")[0]) >= 17
_ONE_THREAD = {"threads": 1} if _RECENT else {}
_LIKE_BT601 = {0, _UNSPECIFIED, _RESERVED, 5, 6}
# The signs of a display matrix's a, b, c and d, and the EXIF orientation that does the same.
_ORIENTATIONS: dict[tuple[int, ...], int] = {
    (1, 0, 0, 1): 1,
    (-1, 0, 0, 1): 2,
    (-1, 0, 0, -1): 3,
    (1, 0, 0, -1): 4,
    (0, 1, 1, 0): 5,
    (0, 1, -1, 0): 6,
    (0, -1, -1, 0): 7,
    (0, -1, 1, 0): 8,
}


@dataclass(frozen=True, slots=True)
class Look:
    """The size, pixel format and orientation of a video, as taken from its first frame."""

    size: tuple[int, int]
    """Width and height, as stored."""
    format: str
    """FFmpeg's name for the grey or RGB pixels to which frames are converted."""
    full_scale: int
    orientation: int

    @classmethod
    def of(cls, frame: Any, options: Options, path: str) -> Self:
        check_size(frame.height, frame.width)
        stored, parts = frame.format, frame.format.components
        if not _RECENT and frame.colorspace not in _LIKE_BT601:
            raise missing_extra(f"the colour matrix of {path} needs PyAV 17 or later", "video")
        bits = 8 if stored.is_bayer else max(8, *(part.bits for part in parts))
        if stored.is_bayer and stored.bits_per_pixel > 8:
            bits = 16
        if bits > 16 or "f16" in stored.name:
            raise unsupported(
                f"its pixel format, {stored.name}",
                "convert it with `ffmpeg -i IN -c:v ffv1 -pix_fmt gbrp16le OUT.mkv`",
            )
        if len(parts) < 3 and not stored.has_palette:
            name = "gray" if bits == 8 else f"gray{bits}le"
        elif len(parts) == 4 and options.color == "unchanged":
            name = "rgba" if bits == 8 else f"gbrap{bits}le"
        else:
            name = "rgb24" if bits == 8 else f"gbrp{bits}le"
        orientation = _orientation(frame)
        if orientation is None:
            options.note_once(path, "is turned by other than right angles; it is read as stored")
        return cls((frame.width, frame.height), name, (1 << bits) - 1, orientation or 1)

    def pixels(self, frame: Any, converter: Any, options: Options) -> Array:
        """Return a frame as HWC. The converter takes the matrix and the range from the frame."""
        values = _values(converted(frame, converter, self.size, format=self.format))
        model: Model = "gray" if values.shape[2] == 1 else "rgb"
        return Picture(values, model, self.full_scale, self.orientation).slab(options).values


def converted(frame: Any, converter: Any, size: tuple[int, int], **how: Any) -> Any:
    """Reformat a frame, which must have the given width and height."""
    if (frame.width, frame.height) != size:
        raise FormatError(
            "its frames change from {} x {} to {} x {} pixels; cut it there, or scale it "
            "to one size".format(*size, frame.width, frame.height)
        )
    if frame.colorspace == _RESERVED:  # Some encoders write it for "unspecified".
        frame.colorspace = _UNSPECIFIED
    try:
        return converter.reformat(frame, **how, **_ONE_THREAD)
    except OSError as error:
        raise unsupported(
            f"{frame.format.name} pixels of colour matrix {frame.colorspace} as RGB",
            "an FFmpeg that has the zscale filter converts it: "
            "`ffmpeg -i IN -vf zscale=m=gbr,format=gbrp -c:v ffv1 OUT.mkv`",
        ) from error


def _values(frame: Any) -> Array:
    if frame.format.name == "rgb24" or len(planes := frame.planes) == 1:
        values: Array = frame.to_ndarray()
        return values if values.ndim == 3 else values[..., None]
    # Colour of more than 8 bits comes in planes, and stacking costs less than interleaving.
    green, blue, red, *alpha = (
        np.frombuffer(plane, "<u2").reshape(frame.height, -1)[:, : frame.width] for plane in planes
    )
    return np.moveaxis(np.stack([red, green, blue, *alpha]), 0, 2)


def _orientation(frame: Any) -> int | None:
    matrix = frame.side_data.get("DISPLAYMATRIX")
    if matrix is None:
        return 1
    a, b, _, c, d = struct.unpack_from("5i", bytes(matrix))
    return _ORIENTATIONS.get(tuple((x > 0) - (x < 0) for x in (a, b, c, d)))
