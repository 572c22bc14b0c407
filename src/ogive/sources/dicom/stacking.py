"""Sorting the frames of one DICOM series into stacks."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from statistics import median_low
from typing import NamedTuple

import numpy as np

from ogive.sources.dicom.headers import Frame, Instance
from ogive.sources.faults import counted

_SAME_DIRECTION = 1e-3
_SAME_POSITION = 1e-3  # Millimetres.
_TOMOGRAPHY = ("CT", "MR", "PT")


class Member(NamedTuple):
    instance: Instance
    frame: Frame


@dataclass
class Stack:
    """The frames of one volume."""

    grid: list[list[Member]]
    """For each position in order, its frames in order of time. All have equally many."""
    remark: str = ""
    """What the user should know about it, as the rest of a sentence that starts with its name."""

    @property
    def members(self) -> list[Member]:
        return [member for position in self.grid for member in position]


def stacks_of(instances: Sequence[Instance]) -> Iterator[Stack]:
    """Yield a stack for each size and orientation of frames, which is usually just one."""
    groups: dict[Hashable, list[Member]] = defaultdict(list)
    directions: list[tuple[float, ...]] = []
    for instance in instances:
        size = tuple(instance.pixels.options[x] for x in ("rows", "columns", "samples_per_pixel"))
        located = all(frame.position for frame in instance.frames)
        # Without positions, a radiograph or a film stands alone.
        joins = located or (len(instance.frames) == 1 and instance.modality in _TOMOGRAPHY)
        for frame in instance.frames:
            key = (
                size,
                located and _direction(frame.orientation, directions),
                "LOCALIZER" in instance.image_type,
                joins or instance.pixels.path,
            )
            groups[key].append(Member(instance, frame))
    for members in groups.values():
        if all(member.frame.position for member in members):
            yield from _by_position(members)
        else:
            members.sort(key=lambda member: member.frame.time[-1])
            several = members[0].instance is not members[-1].instance
            remark = "has no positions, so its slices are in the order of InstanceNumber"
            yield Stack([[member] for member in members], remark if several else "")


def _direction(
    orientation: tuple[float, ...] | None, known: list[tuple[float, ...]]
) -> tuple[float, ...]:
    """Return the known orientation that differs from this one only by rounding, or add it."""
    if orientation is None:
        return ()
    for each in known:
        if all(abs(a - b) < _SAME_DIRECTION for a, b in zip(each, orientation, strict=True)):
            return each
    known.append(orientation)
    return orientation


def _by_position(members: list[Member]) -> Iterator[Stack]:
    orientation = members[0].frame.orientation
    positions = np.array([member.frame.position for member in members])
    if orientation and (normal := np.cross(orientation[:3], orientation[3:])).any():
        depths = (positions @ normal).tolist()
    else:
        depths = positions[:, np.ptp(positions, axis=0).argmax()].tolist()
    levels: list[float] = []
    grid: list[list[Member]] = []
    for index in sorted(range(len(members)), key=depths.__getitem__):
        if not levels or depths[index] - levels[-1] > _SAME_POSITION:
            levels.append(depths[index])
            grid.append([])
        grid[-1].append(members[index])
    for position in grid:
        position.sort(key=lambda member: member.frame.time)
    least, most = min(map(len, grid)), max(map(len, grid))
    if most == 1 or (least == most and members[0].instance.pixels.options["samples_per_pixel"] < 2):
        yield Stack(grid, _gaps(levels))
        return
    remark = _gaps(levels)
    if least < most:
        remark = (
            f"has from {least} to {most} slices at a position, so some are missing or repeated; "
            f"the series is read as {most} volumes"
        )
    for repeat in range(most):
        layer = [[position[repeat]] for position in grid if repeat < len(position)]
        yield Stack(layer, "" if repeat else remark)


def _gaps(levels: list[float]) -> str:
    """Describe where neighbouring slices lie further apart than is usual in the stack."""
    if len(levels) < 3:
        return ""
    usual = median_low(after - before for before, after in pairwise(levels))
    gaps = [(a, b) for a, b in pairwise(levels) if b - a > 1.5 * usual]
    if not gaps:
        return ""
    missing = sum(round((after - before) / usual) - 1 for before, after in gaps)
    return (
        f"seems to have {counted(missing, 'missing slice')}: its slices are {usual:.4g} mm apart, "
        f"but there is none between {gaps[0][0]:.6g} and {gaps[0][1]:.6g} mm"
    )
