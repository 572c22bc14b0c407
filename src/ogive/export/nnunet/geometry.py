"""The axes and spacing of a file, as the reader that nnU-Net would choose gives them."""

from typing import NamedTuple

import numpy as np

from ogive.core.errors import BadFileError
from ogive.export.nnunet.cases import PICTURE_READER, RawDataset
from ogive.sources.faults import reading
from ogive.sources.sample import Sample

_THICKNESS = 999.0
"""nnU-Net makes a 2-D image a volume of one slice, which is this many pixels thick."""
_MILLIMETRES = {1: 1000.0, 3: 0.001}
"""The lengths of NIfTI's other units, by their codes: a metre and a micrometre."""


class Geometry(NamedTuple):
    spacing: tuple[float, ...]
    """Along z, y and x, which are a volume's axes in reverse."""
    axes: tuple[int, ...] = (0, 1, 2)
    """The order in which nnU-Net lists those three axes."""
    flips: tuple[bool, ...] = ()
    """Which axes it reverses. That changes no statistic, if all files of a case agree."""


def geometry_of(sample: Sample, dataset: RawDataset) -> Geometry:
    if dataset.reader == PICTURE_READER:
        return Geometry((_THICKNESS, 1.0, 1.0))
    with reading(sample.path):
        return (_of_nrrd if dataset.ending == ".nrrd" else _of_nifti)(sample, dataset)


def _of_nrrd(sample: Sample, dataset: RawDataset) -> Geometry:
    from ogive.sources.nrrd import spacing_of

    assert sample.shape is not None
    if len(sample.shape) not in (2, 3):
        raise BadFileError(
            sample.path, f"it has shape {sample.shape}; save each channel in a file of its own"
        )
    return Geometry(_reversed(spacing_of(dataset.options.fs, sample.path), sample.path))


def _of_nifti(sample: Sample, dataset: RawDataset) -> Geometry:
    from nibabel.orientations import io_orientation

    from ogive.sources.nifti import read_header

    fields, _, _ = read_header(dataset.options.fs, sample.path)
    assert sample.shape is not None
    rank, by_itk = len(sample.shape), dataset.reader == "SimpleITKIO"
    if not (rank == 3 or (by_itk and rank > 1 and set(sample.shape[4:]) <= {1})):
        raise BadFileError(
            sample.path,
            f"it has shape {sample.shape}, which nnU-Net's {dataset.reader} does not read; "
            "save each channel as a volume with three axes",
        )
    # Both libraries drop the sign and read 0 as 1. Only ITK converts to millimetres.
    steps = [abs(float(step)) or 1.0 for step in fields["pixdim"][1:4]][:rank]
    if by_itk:
        unit = _MILLIMETRES.get(int(fields["xyzt_units"]) & 7, 1.0)
        steps = [step * unit for step in steps]
    spacing = _reversed(steps, sample.path)
    if dataset.reader != "NibabelIOWithReorient":
        return Geometry(spacing)
    targets, signs = io_orientation(fields.get_best_affine()).T
    if np.isnan(targets).any():
        raise BadFileError(sample.path, "its affine is singular, so it cannot be reoriented")
    axes = 2 - np.argsort(targets)[::-1]
    return Geometry(spacing, tuple(axes.tolist()), tuple((signs < 0).tolist()))


def _reversed(steps: list[float], path: str) -> tuple[float, ...]:
    """Return the spacing along z, y and x, given that along a file's two or three axes."""
    if not np.isfinite(steps).all():
        raise BadFileError(path, f"its header gives the spacing {steps}; correct it")
    return (*[max(steps) * _THICKNESS] * (len(steps) == 2), *reversed(steps))
