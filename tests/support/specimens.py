"""Random samples, and awkward ways for them to lie in memory."""

import ctypes
import mmap

import numpy as np

INTEGERS = ("u1", "i1", "u2", "i2", "u4", "i4", "u8", "i8")
DTYPES = ("?", *INTEGERS, "f2", "f4", "f8")
LAYOUTS = ("HWC", "CHW", "DHWC", "CDHW", "FHWC", "FCHW", "CFHW", "FDHWC", "FCDHW", "HW")


def one_of(rng, *choices):
    return choices[rng.integers(len(choices))]


def values(rng, shape, dtype):
    """Return numbers of about the size of pixels."""
    dtype = np.dtype(dtype)
    if dtype.kind == "b":
        return np.asarray(rng.random(shape) < 0.5)
    low, high = {"u": (0, 256), "i": (-128, 128), "f": (-100, 300)}[dtype.kind]
    draw = rng.uniform if dtype.kind == "f" else rng.integers
    return np.asarray(draw(low, high, shape)).astype(dtype)


def samples(rng, layout, dtype, channels=None, empty=True):
    """Return up to four samples, of one shape or not, with rows around the length of a vector."""
    channels = channels or one_of(rng, 1, 2, 3, 3, 3, 4, int(rng.integers(5, 18)))
    widest = one_of(rng, 4, 20, 90)

    def shape():
        most = {"W": widest, "H": 20 if len(layout) < 4 else 6}
        sides = [channels if c == "C" else int(rng.integers(most.get(c, 4))) + 1 for c in layout]
        if empty and layout.strip("C") and rng.random() < 0.08:
            sides[layout.index(one_of(rng, *layout.replace("C", "")))] = 0
        return sides

    count = rng.integers(1, 5)
    shapes = [shape()] * count if rng.random() < 0.4 else [shape() for _ in range(count)]
    return [values(rng, each, dtype) for each in shapes]


def _within(x, steps, margin):
    room = np.zeros(
        [n * abs(step) + margin for n, step in zip(x.shape, steps, strict=True)], x.dtype
    )
    view = room[(*(slice(None, None, step) for step in steps), ...)][(*map(slice, x.shape), ...)]
    view[...] = x
    return view


def _unaligned(x):
    view = np.ndarray(x.shape, x.dtype, np.zeros(x.nbytes + 1, np.uint8), 1)
    view[...] = x
    return view


def _in_records(x):
    view = np.zeros(x.shape, [("tag", "u1"), ("value", x.dtype)])["value"]
    view[...] = x
    return view


def _permuted(x, order):
    return x.transpose(order).copy().transpose(np.argsort(order))


def disguise(rng, ndim):
    """Return a function that lays a sample out in another way. Only broadcasting changes values."""
    steps, order = rng.choice([1, 1, -1, -1, 2, -3], ndim).tolist(), rng.permutation(ndim)
    axis = rng.integers(max(ndim, 1))
    first = (*[slice(None)] * axis, slice(1))[:ndim]
    return one_of(
        rng,
        *[lambda x: x] * 4,
        lambda x: x.copy("F"),
        lambda x: _permuted(x, order),
        lambda x: _within(x, steps, 0),
        lambda x: _within(x, np.sign(steps).tolist(), 0),
        lambda x: _within(x, [1] * ndim, 1),
        lambda x: np.broadcast_to(x[(*first, ...)], x.shape),
        lambda x: x.astype(x.dtype.newbyteorder()),
        _unaligned,
        _in_records,
    )


def disguised(rng, arrays):
    """Lay samples out all in one way, or each in its own."""
    shared = disguise(rng, arrays[0].ndim) if rng.random() < 0.7 else None
    return [(shared or disguise(rng, x.ndim))(x) for x in arrays]


def guarded(x, at_end):
    """Return a read-only copy, strides and all, whose first or last byte borders on a hole."""
    page = mmap.PAGESIZE
    low, high = np.lib.array_utils.byte_bounds(x) if x.size else (x.ctypes.data,) * 2
    size = -((low - high) // page) * page
    memory = np.frombuffer(mmap.mmap(-1, size + 2 * page), np.uint8)
    start = page + (size - (high - low)) * at_end
    base = memory.ctypes.data
    ctypes.memmove(base + start, low, high - low)
    protect = ctypes.CDLL(None).mprotect
    protect.argtypes = ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int
    assert not protect(base, size + 2 * page, 0)
    assert not protect(base + page, size, mmap.PROT_READ)
    return np.ndarray(x.shape, x.dtype, memory, start + x.ctypes.data - low, x.strides)
