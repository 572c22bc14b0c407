"""Recognising data files in formats that ogive cannot read, so that a note can list them.

Ignoring them silently, like a README, would hide part of a dataset.
"""

import os
import re
from collections.abc import Sequence

from ogive.sources.faults import counted, some

_EXTENSIONS = {
    "image": "avif cr2 dng exr hdr heic heif j2k jp2 jxl nef pbm pfm pgm pnm ppm tga",
    "audio file": "ac3 amr ape caf mka mp2 pcm w64 wma wv",
    "video": "3gp flv m2ts mpeg mpg mts mxf ogv wmv y4m",
    "volume": "czi img lif mgh mgz mha mhd mnc mrc nd2 ndpi svs",
    "table": "arff avro dta jsonl ndjson ods orc sas7bdat sav sqlite xls xlsx",
    "checkpoint": "ggml gguf keras msgpack onnx pdparams pt2 tflite",
    "archive": "7z bz2 gz lz4 rar tar tgz xz zip zst",
    "data file": (
        "bin dat edf fit fits grb grb2 grib grib2 h5ad hdf he5 joblib las laz mat mdb "
        "pcd pickle pkl ply raw rdata rds tfrec tfrecord tfrecords"
    ),
}
_NOUNS = {f".{each}": noun for noun, listed in _EXTENSIONS.items() for each in listed.split()}
# Shards often have a number in place of an extension: data_batch_1, train.tfrecord-00000-of-01024.
_NUMBERED = re.compile(r"[^.]*\d[^.]*|[\d.]+|.*\d-of-\d+")
_NO_EXTENSION = re.compile(r"[^.]*|.*\.[\d_-]+")
_NOT_DATA = re.compile(
    r"(readme|licen[cs]e|copying|changelog|dockerfile|(md|sha)\d+sums?)(?![a-z]).*"
    r"|training_args\.bin"  # Hugging Face's Trainer saves its settings under this name.
    r"|[0-9a-f]{40,64}"  # A cache's blob, which is read through the links to it.
)


def is_data(name: str) -> bool:
    """Whether the base name of a file that has no reader suggests that it holds data."""
    name = name.lower()
    likely = os.path.splitext(name)[1] in _NOUNS or _NUMBERED.fullmatch(name)
    return bool(likely) and not _NOT_DATA.fullmatch(name)


def lacks_extension(name: str) -> bool:
    """Whether only its content can tell a file's format, as with IM0001 or MR.1.2.840.113619."""
    return bool(_NO_EXTENSION.fullmatch(name)) and not _NOT_DATA.fullmatch(name.lower())


def is_image_or_audio(name: str) -> bool:
    """Whether a file's name indicates an image or a recording in a format that has no reader."""
    return _NOUNS.get(os.path.splitext(name)[1].lower()) in ("image", "audio file")


def described(names: Sequence[str]) -> str:
    """Count and list unread files. One file of each format comes first, so that none is hidden."""
    examples: dict[str, str] = {}
    for name in names:
        extension = os.path.splitext(name)[1].lower()
        examples.setdefault(extension if extension in _NOUNS else "", name)
    nouns = {_NOUNS.get(extension, "data file") for extension in examples}
    files = counted(len(names), nouns.pop() if len(nouns) == 1 else "data file")
    formats = "a format" if len(examples) == 1 else "formats"
    listed = some(list(dict.fromkeys([*examples.values(), *names])), max(3, len(examples)))
    advice = ""
    if any(_NOUNS.get(extension) == "archive" for extension in examples):
        advice = "; unpack archives and compressed files first"
    return f"{files} in {formats} that ogive does not read ({listed}){advice}"
