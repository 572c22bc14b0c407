"""The power spectrum of one long line, by a Cooley-Tukey split across the eight vector lanes.

Every eighth pair of samples goes to the same lane, and each lane is transformed separately. A DFT
of length eight across the lanes then combines them.
"""

from functools import lru_cache

import numpy as np

from ogive.core.dtypes import FLOAT32, Array
from ogive.kernels.compiler.code import Code
from ogive.kernels.compiler.machine import generated
from ogive.kernels.compiler.memory import load, store
from ogive.kernels.compiler.values import Value, intrinsic, pick, transposed
from ogive.kernels.emit.fourier import (
    LANES,
    PAIR,
    Complex,
    Transform,
    butterfly,
    fourier_of,
    get,
    is_direct,
    two_powers,
)
from ogive.kernels.emit.jobs import StageCode

_BLOCK = 2 * LANES * LANES


def takes(size: int) -> bool:
    return size % (2 * _BLOCK) == 0 and is_direct(size)


@lru_cache(4)
def twiddles_of(size: int) -> Array:
    """Return the twiddle factors that combine the lanes, then those that unpack the real FFT."""
    joining = np.outer(np.arange(size // (2 * LANES)), 2 * np.arange(LANES))
    parting = np.arange(size // 4 + LANES).reshape(-1, LANES)
    roots = np.exp(-2j * np.pi * np.vstack([joining, parting]) / size)
    return np.ascontiguousarray(np.stack([roots.real, roots.imag], axis=1), np.float32)


def working_bytes(size: int) -> int:
    return 8 * size + 2 * PAIR


def lane_tables(size: int) -> Array:
    return fourier_of(size // LANES).tables


@generated
def long_power_kernel(size: int, root: bool) -> Code:
    code = StageCode()
    table, count, working, output, source = code.operands
    half, length = size // 2, size // (2 * LANES)
    real = working + 4 * size
    imaginary = real + 4 * half + PAIR

    def backwards(vector: Value) -> Value:
        return pick([vector], range(LANES - 1, -1, -1))

    def joined(frequency: Value) -> Complex:
        return Complex(*(load(part + frequency * 4, FLOAT32, LANES) for part in (real, imaginary)))

    with code.rows(table, count) as fields:
        begin, end = next(fields), next(fields)
        source, output = source + next(fields), output + next(fields)
        fourier, twiddles = Transform(code, size // LANES, next(fields)), next(fields)
        with code.loop(begin, end) as line:
            with code.loop(0, 4 * size, PAIR) as at:
                pairs = get(source + line * (4 * size) + at)
                parts = (pick(pairs, range(i, 2 * LANES, 2)) for i in (0, 1))
                fourier.put(working + at, Complex(*parts))
            fourier.transform(working)
            with code.loop(0, length, LANES) as k:
                turned = [
                    fourier.at(working, k + i).times(get(twiddles + (k + i) * PAIR))
                    for i in range(LANES)
                ]
                lanes = zip(*map(transposed, zip(*turned, strict=True)), strict=True)
                for j, value in enumerate(butterfly([Complex(*lane) for lane in lanes])):
                    for part, vector in zip((real, imaginary), value, strict=True):
                        store(part + (k + j * length) * 4, vector)
            for part in (real, imaginary):
                store(part + 4 * half, load(part, FLOAT32))
            spectrum = output + line * (4 * half + 4)
            with code.loop(0, half // 2 + 1, LANES) as k:
                mirror = half - (LANES - 1) - k
                twiddle = get(twiddles + (length + (k >> 3)) * PAIR)
                powers = two_powers(joined(k), Complex(*map(backwards, joined(mirror))), twiddle)
                low, high = (intrinsic("sqrt", x) if root else x for x in powers)
                store(spectrum + mirror * 4, backwards(high))
                store(spectrum + k * 4, low)
    return code
