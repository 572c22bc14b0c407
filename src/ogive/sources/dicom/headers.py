"""What ogive needs from the header of one DICOM file. It never looks at a patient's details."""

import io
import math
from collections.abc import Hashable
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from ogive.core.errors import missing_extra
from ogive.sources.dicom.detection import HEAD, looks_like_dicom
from ogive.sources.faults import damaged, not_a, truncated, unsupported
from ogive.sources.filesystem import FileSystem, Stamp, stamp_of

try:
    import pydicom
    from pydicom import uid
except ImportError as error:
    raise missing_extra("reading DICOM files needs pydicom", "dicom") from error

_OF_PIXELS = {
    "Rows": "rows",
    "Columns": "columns",
    "SamplesPerPixel": "samples_per_pixel",
    "PhotometricInterpretation": "photometric_interpretation",
    "PlanarConfiguration": "planar_configuration",
    "BitsAllocated": "bits_allocated",
    "BitsStored": "bits_stored",
    "PixelRepresentation": "pixel_representation",
}
"""The elements that pydicom's decoders need, and the names of their options."""
_OF_TIME = "TemporalPositionIdentifier", "EchoNumbers", "AcquisitionNumber", "InstanceNumber"
_OTHERS = (
    "StudyInstanceUID SeriesInstanceUID SOPInstanceUID SOPClassUID SeriesNumber Modality ImageType "
    "NumberOfFrames ImagePositionPatient ImageOrientationPatient SliceLocation RescaleSlope "
    "RescaleIntercept ModalityLUTSequence DoseGridScaling GridFrameOffsetVector PixelPaddingValue "
    "PixelPaddingRangeLimit SharedFunctionalGroupsSequence PerFrameFunctionalGroupsSequence"
)
_TAGS = {name: pydicom.tag.Tag(name) for name in (*_OF_PIXELS, *_OF_TIME, *_OTHERS.split())}
_PIXEL_KEYWORDS = {0x10: "PixelData", 0x08: "FloatPixelData", 0x09: "DoubleFloatPixelData"}
_END_OF_FRAGMENTS = b"\xfe\xff\xdd\xe0\0\0\0\0"
_BUFFER = 1 << 14


class Frame(NamedTuple):
    """One two-dimensional image in a file."""

    number: int
    """Its position in the file, from 0."""
    position: tuple[float, ...] | None
    orientation: tuple[float, ...] | None
    """The directions of its rows and of its columns."""
    time: tuple[float, ...]
    """A sort key for frames at one position."""
    slope: float
    intercept: float


@dataclass(frozen=True, slots=True)
class Pixels:
    """Where and how a file stores its frames."""

    path: str
    stamp: Stamp
    syntax: str
    offset: int
    options: dict[str, Any]
    """What pydicom's decoders need to know."""
    stored: np.dtype[Any]
    padding: tuple[int, int] | None
    """The least and the greatest stored value that lie outside the image."""


@dataclass(frozen=True, slots=True)
class Instance:
    """A DICOM file that holds pixels."""

    uid: str
    study: str
    series: str
    series_number: str
    modality: str
    image_type: tuple[str, ...]
    is_screenshot: bool
    pixels: Pixels
    frames: list[Frame]


class Parser:
    """Parses headers. The slices of a series repeat most values, so it converts each only once."""

    def __init__(self, fs: FileSystem) -> None:
        self._fs = fs
        self._converted: dict[Hashable, Any] = {}

    def instance(self, path: str) -> Instance | None:
        """Return the header of a file, or None if it is an object without pixels."""
        with self._fs.open(path) as file:
            stamp = stamp_of(self._fs, path, file)
            stream: Any = io.BufferedReader(file, _BUFFER) if isinstance(file, io.FileIO) else file
            if not looks_like_dicom(head := stream.read(HEAD)):
                raise not_a("a DICOM file", head)
            stream.seek(0)
            tags = list(_TAGS.values())
            # pydicom would ask a BufferedReader for a name, which a member of an archive lacks.
            plain = SimpleNamespace(read=stream.read, seek=stream.seek, tell=stream.tell)
            dataset = pydicom.dcmread(
                plain, stop_before_pixels=True, force=True, specific_tags=tags
            )
            fields = self._fields(dataset)
            syntax = syntax_of(dataset)
            kind = uid.UID(
                fields.get("SOPClassUID") or dataset.file_meta.get("MediaStorageSOPClassUID") or ""
            ).name
            if syntax == uid.DeflatedExplicitVRLittleEndian:
                options = {"pixel_keyword": "PixelData"} if "Rows" in fields else {}
            else:
                options = _pixel_element(stream, syntax, dataset.original_encoding[0], stamp[0])
            if not options:
                # Every object but a directory belongs to a series.
                ends_early = "SeriesInstanceUID" not in fields and "Directory" not in kind
                if ends_early or "Image Storage" in kind:
                    raise truncated("it ends before its pixels")
                return None
            pixels = _pixels(fields, options, path, stamp, syntax, stream.tell())
        if fields.get("ModalityLUTSequence"):
            raise unsupported("a modality lookup table", "apply it with pydicom, and save arrays")
        return Instance(
            uid=str(fields.get("SOPInstanceUID", "")),
            study=str(fields.get("StudyInstanceUID", "")),
            series=str(fields.get("SeriesInstanceUID", "")),
            series_number=str(int((_numbers(fields.get("SeriesNumber"), 1) or (0,))[0])),
            modality=str(fields.get("Modality")),
            image_type=tuple(np.ravel(fields.get("ImageType", ())).tolist()),
            is_screenshot=kind.startswith("Secondary Capture"),
            pixels=pixels,
            frames=_frames(fields, pixels.options["number_of_frames"]),
        )

    def _fields(self, dataset: Any) -> dict[str, Any]:
        """Return the elements that have a value, by keyword."""
        fields = {}
        for keyword, tag in _TAGS.items():
            if (raw := dataset.get_item(tag)) is None:
                continue
            key = keyword, raw.is_raw and (raw.VR, raw.value, raw.is_little_endian)
            if (value := self._converted.get(key)) is None:
                try:
                    value = dataset[tag].value
                except (ValueError, TypeError, AttributeError):
                    value = raw.value
                if raw.is_raw and len(raw.value or b"") < 256:
                    self._converted[key] = value
            if value not in (None, "", b""):
                fields[keyword] = value
        return fields


def syntax_of(dataset: Any) -> Any:
    """Return the transfer syntax, which old files without a preamble do not state."""
    if stated := dataset.file_meta.get("TransferSyntaxUID"):
        return stated
    implicit, little = dataset.original_encoding
    if implicit:
        return uid.ImplicitVRLittleEndian
    return uid.ExplicitVRLittleEndian if little else uid.ExplicitVRBigEndian


def _pixel_element(stream: Any, syntax: Any, implicit: bool, size: int) -> dict[str, Any]:
    """Move from the start of the pixel element to its value. Return nothing if there is none."""
    if len(start := stream.read(8)) < 8:
        return {}
    order: Any = "big" if syntax == uid.ExplicitVRBigEndian else "little"
    options: dict[str, Any] = {"pixel_keyword": _PIXEL_KEYWORDS[int.from_bytes(start[2:4], order)]}
    if start[4:] in (b"OB\0\0", b"OW\0\0", b"OF\0\0", b"OD\0\0", b"UN\0\0") and not implicit:
        options["pixel_vr"], start = start[4:6].decode(), stream.read(4)
    length, offset = int.from_bytes(start[-4:], order), stream.tell()
    if length != 0xFFFFFFFF:
        whole, options["length"] = offset + length <= size, length
    else:  # Some decoders would fill in what is missing from a compressed frame.
        stream.seek(size - len(_END_OF_FRAGMENTS))
        whole = stream.read() == _END_OF_FRAGMENTS
        stream.seek(offset)
        whole = whole or _END_OF_FRAGMENTS in stream.read()
        stream.seek(offset)
    if not whole:
        raise truncated("it ends inside its pixels")
    return options


def _pixels(
    fields: dict[str, Any], options: dict[str, Any], path: str, stamp: Stamp, syntax: Any, at: int
) -> Pixels:
    length = options.pop("length", None)
    options |= {name: fields[keyword] for keyword, name in _OF_PIXELS.items() if keyword in fields}
    options["number_of_frames"] = int(_one_number(fields, "NumberOfFrames", 1)) or 1
    options.setdefault("samples_per_pixel", 1)
    options.setdefault("planar_configuration", 0)
    options.setdefault("photometric_interpretation", "MONOCHROME2")
    options.setdefault("pixel_representation", 0)
    options.setdefault("bits_stored", bits := options.get("bits_allocated"))
    sizes = [options.get(x) for x in ("rows", "columns", "samples_per_pixel", "number_of_frames")]
    counts = [size for size in sizes if isinstance(size, int) and size > 0]
    if len(counts) < 4 or bits not in (1, 8, 16, 32, 64) or not 0 < options["bits_stored"] <= bits:
        raise damaged("its header gives no valid size and type of pixels")
    needed = math.prod(counts) * bits // 8
    if options["photometric_interpretation"] == "YBR_FULL_422":
        needed = needed * 2 // 3
    too_short = length is not None and length < needed
    if too_short or counts[-1] > 8 * stamp[0]:
        raise damaged(f"it has fewer than the {needed:,} bytes of pixels that its header claims")
    signed = options["pixel_representation"] == 1
    kind = "f" if options["pixel_keyword"] != "PixelData" else "i" if signed else "u"
    stored = np.dtype(f"{kind}{max(1, bits // 8)}")
    padding = None
    if kind != "f" and "PixelPaddingValue" in fields:
        first = fields["PixelPaddingValue"]
        ends = [_padding(x, signed) for x in (first, fields.get("PixelPaddingRangeLimit", first))]
        span = 2 ** options["bits_stored"]
        least = -span // 2 if signed else 0
        low, high = max(min(ends), least), min(max(ends), least + span - 1)
        padding = (low, high) if low <= high else None
    return Pixels(path, stamp, str(syntax), at, options, stored, padding)


def _padding(value: Any, signed: bool) -> int:
    """Return a padding value. Writers often give it the wrong one of the types US and SS."""
    bits = int.from_bytes(value[:2], "little") if isinstance(value, bytes) else int(value) & 0xFFFF
    return bits - 0x10000 if signed and bits >= 0x8000 else bits


def _frames(fields: dict[str, Any], count: int) -> list[Frame]:
    shared = (fields.get("SharedFunctionalGroupsSequence") or [{}])[0]
    own = fields.get("PerFrameFunctionalGroupsSequence") or ()
    if own and len(own) < count:
        raise damaged(f"it describes only {len(own):,} of its {count:,} frames")
    offsets = _numbers(fields.get("GridFrameOffsetVector"), count)
    time = tuple((_numbers(fields.get(keyword), 1) or (0.0,))[0] for keyword in _OF_TIME)
    frames = []
    for number in range(count):
        groups = [own[number], shared] if own else [shared]
        plane = _group(groups, "PlaneOrientationSequence") or fields
        orientation = _numbers(plane.get("ImageOrientationPatient"), 6)
        position = _numbers(_group(groups, "PlanePositionSequence").get("ImagePositionPatient"), 3)
        if position is None and count == 1:
            position = _numbers(fields.get("ImagePositionPatient"), 3)
            if position is None and (location := _numbers(fields.get("SliceLocation"), 1)):
                position, orientation = (0, 0, *location), None
        elif position is None and offsets:
            position, orientation = (0, 0, offsets[number]), None
        step = _numbers(_group(groups, "FrameContentSequence").get("TemporalPositionIndex"), 1)
        scaling = _group(groups, "PixelValueTransformationSequence") or fields
        slope = _one_number(scaling, "RescaleSlope", 1) * _one_number(fields, "DoseGridScaling", 1)
        intercept = _one_number(scaling, "RescaleIntercept", 0)
        frames.append(Frame(number, position, orientation, (step or (0,)) + time, slope, intercept))
    return frames


def _group(groups: list[Any], keyword: str) -> Any:
    """Return a functional group of an enhanced file: the frame's own, or else the shared one."""
    return next((found[0] for each in groups if (found := each.get(keyword))), {})


def _one_number(fields: Any, keyword: str, default: float) -> float:
    if (value := fields.get(keyword)) in (None, ""):
        return default
    if (found := _numbers(value, 1)) is None:
        raise damaged(f"its {keyword} is not one finite number")
    return found[0]


def _numbers(value: Any, count: int) -> tuple[float, ...] | None:
    """Return an element's value if it is `count` finite numbers, and otherwise None."""
    if value is None:
        return None
    try:
        several = isinstance(value, list | pydicom.multival.MultiValue)
        found = tuple(map(float, value if several else [value]))
    except (TypeError, ValueError):
        return None
    return found if len(found) == count and all(map(math.isfinite, found)) else None
