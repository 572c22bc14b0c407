"""`dataset.json` of an nnU-Net dataset, and the files of its training cases."""

import os
import re
from collections import defaultdict
from typing import Any, NamedTuple

from ogive.core.errors import BadFileError, DataError, MissingFileError
from ogive.sources.archives.filesystem import ArchiveFileSystem, leads_into_archive
from ogive.sources.archives.order import make_room
from ogive.sources.faults import counted, note, parsed_json, reading, some
from ogive.sources.filesystem import FileSystem, is_file, is_folder, read_bytes, visible_entries
from ogive.sources.locations import located
from ogive.sources.options import Options
from ogive.sources.urls import is_url

PICTURE_READER = "NaturalImage2DIO"
READERS = {
    ".nii.gz": ("SimpleITKIO", "NibabelIO", "NibabelIOWithReorient"),
    ".nii": ("NibabelIO", "SimpleITKIO", "NibabelIOWithReorient"),
    ".nrrd": ("SimpleITKIO",),
    ".png": (PICTURE_READER,),
    ".bmp": (PICTURE_READER,),
    ".tif": (PICTURE_READER,),
}
"""For each file ending, nnU-Net's reader classes that ogive can follow. The default is first."""


class Case(NamedTuple):
    images: list[str]
    labels: str


class RawDataset(NamedTuple):
    path: str
    """That of `dataset.json`."""
    cases: list[Case]
    """They are in nnU-Net's order."""
    channels: list[str]
    ignore: int | None
    """The label of the voxels that nobody has annotated."""
    ending: str
    reader: str
    options: Options


def read(root: str) -> RawDataset:
    """Read `dataset.json` in the folder `root`, and list the cases. No image is opened."""
    fs, (root,) = located([root])
    if not leads_into_archive(fs, [os.path.join(root, "")]):
        return _read(fs, root)
    with ArchiveFileSystem(fs).reporting() as overlay:
        dataset = _read(overlay, root)
    paths = [path for case in dataset.cases for path in (*case.images, case.labels)]
    make_room(overlay, paths, "taking its cases one by one", shuffled=True)
    return dataset


def _read(fs: FileSystem, root: str) -> RawDataset:
    options = Options(color="unchanged", use_tags=False, orient=False, fs=fs)
    path = os.path.join(root, "dataset.json")
    if not is_file(fs, path):
        raise MissingFileError(
            f"no such file: {path!r}; give the dataset's folder in nnUNet_raw, which holds "
            "dataset.json, imagesTr and labelsTr"
        )
    with reading(path):
        content = parsed_json(read_bytes(fs, path), "it")
    if not isinstance(content, dict):
        raise BadFileError(path, "it is not a JSON object")
    ending = _field(path, content, "file_ending", str, '".nii.gz"')
    reader = _reader(path, ending.lower(), content.get("overwrite_image_reader_writer", "None"))
    key = (
        "modality" if "modality" in content and "channel_names" not in content else "channel_names"
    )
    names = _field(path, content, key, dict, '{"0": "CT"}')
    ignore = _field(path, content, "labels", dict, '{"background": 0, "liver": 1}').get("ignore")
    if ignore is not None and type(ignore) is not int:
        raise BadFileError(path, f"its ignore label must be one integer, not {ignore!r}")
    cases = _given_cases(path, content) if "dataset" in content else _found_cases(fs, root, ending)
    if (stated := content.get("numTraining", len(cases))) != len(cases):
        raise DataError(
            f"{path} gives numTraining as {stated!r}, but the dataset has "
            f"{counted(len(cases), 'case')}; add the missing files, or correct numTraining"
        )
    channels = [str(names.get(str(number), "")) for number in range(len(names))]
    return RawDataset(path, cases, channels, ignore, ending.lower(), reader, options)


def _field(path: str, content: dict[str, Any], key: str, kind: type, example: str) -> Any:
    if not (isinstance(value := content.get(key), kind) and value):
        raise BadFileError(path, f'it needs an entry such as "{key}": {example}')
    return value


def _reader(path: str, ending: str, asked: object) -> str:
    remedy = "use nnU-Net's own nnUNetv2_extract_fingerprint"
    if ending not in READERS:
        raise BadFileError(
            path, f"its file_ending is {ending!r}, but ogive takes {' '.join(READERS)}; {remedy}"
        )
    if asked not in ("None", *READERS[ending]):
        raise BadFileError(
            path,
            f"its overwrite_image_reader_writer is {asked!r}, but ogive reads {ending} only like "
            f"{', '.join(READERS[ending])}; {remedy}",
        )
    return READERS[ending][0] if asked == "None" else str(asked)


def _given_cases(path: str, content: dict[str, Any]) -> list[Case]:
    """Return the cases that the key "dataset" lists, in the order in which it lists them."""
    example = '{"images": ["scans/1.nii.gz"], "label": "masks/1.nii.gz"}'

    def found(file: str) -> str:
        if not is_url(path):
            return os.path.join(os.path.dirname(path) or ".", os.path.expandvars(file))
        # A file from elsewhere may name neither this machine's files nor its variables.
        if os.path.isabs(file) or "$" in file or ".." in file.split("/"):
            raise BadFileError(
                path, f"it names {file!r}, but a dataset at a URL must lie within its own folder"
            )
        return os.path.join(os.path.dirname(path), os.path.normpath(file))

    cases = []
    for name, entry in _field(path, content, "dataset", dict, f'{{"a": {example}}}').items():
        match entry:
            case {"images": [_, *_] as images, "label": str(labels)} if all(
                isinstance(image, str) for image in images
            ):
                cases.append(Case(list(map(found, images)), found(labels)))
            case _:
                raise BadFileError(path, f"its case {name!r} must have the form {example}")
    return cases


def _found_cases(fs: FileSystem, root: str, ending: str) -> list[Case]:
    """Return the cases in `imagesTr` and `labelsTr`, sorted by name."""
    images, labels = os.path.join(root, "imagesTr"), os.path.join(root, "labelsTr")
    channels = defaultdict(list)
    for stem in _stems(fs, images, ending):
        if not (match := re.fullmatch(r"(.*)_(\d{4})", stem)):
            raise DataError(
                f"{os.path.join(images, stem + ending)} has no channel number; name it as in "
                f"{stem}_0000{ending}"
            )
        channels[match[1]].append(match[2])
    numbers = {number for own in channels.values() for number in own}
    lacking = [
        os.path.join(images, f"{name}_{number}{ending}")
        for name, own in channels.items()
        for number in sorted(numbers.difference(own))
    ]
    labelled = set(_stems(fs, labels, ending))
    lacking += [os.path.join(labels, name + ending) for name in channels if name not in labelled]
    if lacking:
        raise MissingFileError(
            f"the dataset lacks {some(lacking)}; every case needs all its channels and its labels"
        )
    if unused := sorted(labelled.difference(channels)):
        note(f"left out the labels of {some(unused)}, for which {images} has no image")
    return [
        Case(
            [os.path.join(images, f"{name}_{number}{ending}") for number in sorted(numbers)],
            os.path.join(labels, name + ending),
        )
        for name in sorted(channels)
    ]


def _stems(fs: FileSystem, folder: str, ending: str) -> list[str]:
    """Return the names in a folder that have the ending, without it."""
    with reading(folder):
        names = [x.name for x in visible_entries(fs, folder)] if is_folder(fs, folder) else []
    if not (stems := [name.removesuffix(ending) for name in names if name.endswith(ending)]):
        raise MissingFileError(
            f"found no {ending} files in {folder}; add them, or correct file_ending in dataset.json"
        )
    return stems
