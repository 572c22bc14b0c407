"""Drawing a foreground pixel or an object from each of many masks."""

from typing import NamedTuple

from ogive.core.hashing import ROUNDS
from ogive.kernels.compiler import vectors as v
from ogive.kernels.compiler.arithmetic import wrapped
from ogive.kernels.compiler.arrays import load_some
from ogive.kernels.compiler.kernel import Kernel
from ogive.kernels.compiler.roles import inline
from ogive.kernels.cpu.annotations import Floats, FloatTable, Ints, IntTable, Values
from ogive.kernels.cpu.mask_objects import BOX, LABEL

BLOCK = 1 << 12
"""Foreground pixels are counted in blocks of this many values."""
NO_CLASS, ANY_CLASS, LISTED_CLASS = range(3)
"""Whether a class is drawn before an object is, and from which."""
(_SHIFT_1, _FACTOR_1), (_SHIFT_2, _FACTOR_2) = ((n, wrapped(factor)) for n, factor in ROUNDS)


@inline
def _foreground(values: Values, sample: Ints, at: int, flipped: int) -> int:
    """Return a bit for each value of the vector at `at`, which is set if it is foreground."""
    offset, size, low, span = sample[0], sample[1], sample[2], sample[3]
    width = v.width(values)
    lanes = 512 // width
    bits = load_some(values, offset + at * (width // 8), lanes, size - at)
    keys = bits ^ (bits >> width - 1) & flipped
    limit = v.as_unsigned(v.splat(span, values, lanes))
    found = int(v.bitmask(v.as_unsigned(keys - low) <= limit))
    return found if size - at >= lanes else found & ~(-1 << size - at)


@Kernel
def pick_foreground(
    values: Values, samples: IntTable, flipped: int, draws: Floats, counts: Ints, picked: Ints
) -> None:
    """Store the flat index of a foreground value of each sample that has one in `picked`.

    A sample's row holds its offset, its size, the least key of the foreground, and the distance to
    the greatest. A key is a value's bits, with those of `flipped` inverted if it is negative, which
    puts floats in order. `counts` needs room for each block of a sample.
    """
    lanes = 512 // v.width(values)
    for i in range(len(samples)):
        sample, total = samples[i], 0
        for start in range(0, sample[1], BLOCK):
            for at in range(start, min(start + BLOCK, sample[1]), lanes):
                total += v.popcount(_foreground(values, sample, at, flipped))
            counts[start // BLOCK] = total
        if total == 0:
            continue
        rank, block = min(int(draws[i] * total), total - 1), 0
        while counts[block] <= rank:
            block += 1
        rank -= counts[block - 1] if block > 0 else 0
        for at in range(block * BLOCK, sample[1], lanes):
            found = _foreground(values, sample, at, flipped)
            if rank < v.popcount(found):
                for _ in range(rank):
                    found ^= 1 << v.first_bit(found)
                picked[i] = at + v.first_bit(found)
                break
            rank -= v.popcount(found)


class Rules(NamedTuple):
    """How objects are drawn. Each table has a row for each sample."""

    least: IntTable
    """The least length of a box on each axis."""
    classes: IntTable
    weights: FloatTable
    draws: FloatTable
    """A uniform number for the class, and one for the object."""
    way: int
    most: int
    """How many of the largest objects are drawn from."""


@inline
def _volume(box: Ints, least: Ints) -> int:
    """Return the volume of an object's box, or 0 if a side is too short."""
    ndim, volume = len(least), 1
    for axis in range(ndim):
        side = box[BOX + ndim + axis] - box[BOX + axis]
        volume *= side if side >= least[axis] else 0
    return volume


@inline
def _any_class(objects: IntTable, first: int, volumes: Ints, draw: float) -> int:
    """Return the label with the least random hash, which makes those that occur equally likely."""
    key, label, best, found = int(draw * 2.0**52), 0, 0, False
    for at in range(len(volumes)):
        own = objects[first + at, LABEL]
        bits = wrapped(own * _FACTOR_2 + key)
        bits = wrapped((bits ^ v.unsigned_shift(bits, _SHIFT_1)) * _FACTOR_1)
        bits = wrapped((bits ^ v.unsigned_shift(bits, _SHIFT_2)) * _FACTOR_2)
        if volumes[at] > 0 and (bits < best or not found):
            label, best, found = own, bits, True
    return label


@inline
def _listed_class(objects: IntTable, first: int, volumes: Ints, rules: Rules, i: int) -> int:
    """Return the place of a class among those listed, or -1 if none of any weight has an object.

    Each class that occurs replaces the choice so far by its share of the weight so far. The draw is
    then stretched, so that it is uniform again for the next class.
    """
    draw, total, place = rules.draws[i, 0], 0.0, -1
    for k in range(rules.classes.shape[1]):
        weight, label = rules.weights[i, k], rules.classes[i, k]
        for at in range(len(volumes) if weight > 0 else 0):
            if objects[first + at, LABEL] == label and volumes[at] > 0:
                total += weight
                share = weight / total
                if draw < share or share == 1:
                    place, draw = k, draw / share
                else:
                    draw = (draw - share) / (1 - share)
                break
    return place


@inline
def _count_above(volumes: Ints, limit: int) -> int:
    count = 0
    for at in range(len(volumes)):
        count += volumes[at] > limit
    return count


@inline
def _ranked(volumes: Ints, rank: int) -> int:
    """Return the index of the volume that has `rank` larger ones, or equal earlier ones."""
    low, high = 0, 0
    for at in range(len(volumes)):
        high = max(high, volumes[at])
    while rank > 0 and low < high:
        middle = (low + high) >> 1
        if _count_above(volumes, middle) > rank:
            low = middle + 1
        else:
            high = middle
    rank -= _count_above(volumes, high)
    at = 0
    while volumes[at] != high or rank > 0:
        rank -= volumes[at] == high
        at += 1
    return at


@Kernel
def pick_objects(
    objects: IntTable, counts: Ints, rules: Rules, room: IntTable, picked: Ints
) -> None:
    """Store the index of one of each sample's objects in `picked`, or -1 if it has none to draw.

    `room` has two rows, each as long as the greatest of `counts`.
    """
    end = 0
    for i in range(len(counts)):
        first, end = end, end + counts[i]
        volumes, places, label, count = room[0][: counts[i]], room[1], 0, 0
        picked[i] = -1
        for at in range(len(volumes)):
            volumes[at] = _volume(objects[first + at], rules.least[i])
        if rules.way == ANY_CLASS:
            label = _any_class(objects, first, volumes, rules.draws[i, 0])
        elif rules.way == LISTED_CLASS:
            place = _listed_class(objects, first, volumes, rules, i)
            if place < 0:
                continue
            label = rules.classes[i, place]
        for at in range(len(volumes)):
            wanted = rules.way == NO_CLASS or objects[first + at, LABEL] == label
            volume = volumes[at]
            volumes[count], places[count] = volume, first + at
            count += wanted and volume > 0
        if count > 0:
            rank = int(rules.draws[i, 1] * min(count, rules.most))
            picked[i] = places[rank if count <= rules.most else _ranked(volumes[:count], rank)]
