"""Power spectra of real frames by FFT, with one frame per vector lane so that lanes are
independent.

An even size with small prime factors uses an in-place, mixed-radix complex FFT of half the length.
Any other size uses Bluestein's algorithm, which is a convolution by two such FFTs.
"""

import cmath
import math
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache, partial, reduce
from typing import NamedTuple

import numpy as np

from ogive.core.dtypes import FLOAT32, INT32, INT64, Array
from ogive.kernels.compiler.code import Code
from ogive.kernels.compiler.memory import load, prefetch, store
from ogive.kernels.compiler.values import Value, fma, intrinsic

LANES = 8
VECTOR = 4 * LANES
PAIR = 2 * VECTOR
_RADICES = (4, 2, 3, 5, 7, 11, 13)


class Complex(NamedTuple):
    re: Value
    im: Value

    def plus(self, other: "Complex") -> "Complex":
        return Complex(self.re + other.re, self.im + other.im)

    def minus(self, other: "Complex") -> "Complex":
        return Complex(self.re - other.re, self.im - other.im)

    def times(self, other: "Complex") -> "Complex":
        return Complex(
            fma(self.re, other.re, -(self.im * other.im)),
            fma(self.re, other.im, self.im * other.re),
        )

    def turned(self) -> "Complex":
        """Return this times -i."""
        return Complex(self.im, -self.re)

    def power(self) -> Value:
        return fma(self.re, self.re, self.im * self.im)


def _radices(length: int, allowed: Sequence[int] = _RADICES) -> list[int] | None:
    found = []
    # Radix 8 is a fifth faster while the data fits the L1 cache, and slower beyond that.
    for radix in (8, *allowed) if length <= 512 else allowed:
        while length % radix == 0:
            found.append(radix)
            length //= radix
    return found if length == 1 else None


def is_direct(size: int) -> bool:
    """Tell whether a size can be transformed without Bluestein's algorithm."""
    return size % 2 == 0 and _radices(size // 2) is not None


class Fourier(NamedTuple):
    length: int
    """The length of the complex FFT."""
    tables: Array
    """As bytes: the twiddle factors, the offset of each frequency, and the pre- and post-factors.
    """


@lru_cache(16)
def fourier_of(size: int) -> Fourier:
    length = size // 2 if is_direct(size) else size + size // 2
    while _radices(length, _RADICES if is_direct(size) else _RADICES[:4]) is None:
        length += 1
    frequencies, places, span = np.arange(length), np.zeros(length, np.int64), length
    for radix in _radices(length) or ():
        span //= radix
        frequencies, digit = np.divmod(frequencies, radix)
        places += digit * span
    if is_direct(size):
        factors = [np.exp(-2j * np.pi * np.arange(length // 2 + 1) / size)]
    else:
        n = np.arange(size)
        chirp = np.exp(-1j * np.pi * (n * n % (2 * size)) / size)
        kernel = np.zeros(length, complex)
        kernel[-n], kernel[: size // 2 + 1] = chirp.conj(), chirp[: size // 2 + 1].conj()
        factors = [np.fft.fft(kernel) / length, chirp]
    twiddles = np.exp(-2j * np.pi * np.arange(length) / length).astype(np.complex64)
    # Append frequency `length`, which equals frequency 0.
    tables = [twiddles, (np.append(places, 0) * PAIR).astype(np.int32)]
    tables += [factor.astype(np.complex64) for factor in factors]
    return Fourier(length, np.concatenate([table.view(np.uint8) for table in tables]))


def butterfly(x: Sequence[Complex]) -> list[Complex]:
    """Return the DFT of a few values."""
    outputs = dict(_outputs(x.__getitem__, range(len(x))))
    return [outputs[k] for k in range(len(x))]


def _outputs(value: Callable[[int], Complex], indices: range) -> Iterator[tuple[int, Complex]]:
    """Yield each frequency of the DFT of a few values, with its result.

    Every value is asked for before the first result. Otherwise instructions are emitted as late as
    possible, so that few registers are spilled if the caller stores each result at once.
    """
    radix = len(indices)
    if radix == 1:
        yield 0, value(indices[0])
    elif radix % 2:
        yield from _odd_outputs([value(i) for i in indices])
    else:
        evens = dict(_outputs(value, indices[::2]))
        for k, odd in _outputs(value, indices[1::2]):
            if radix == 8 and k % 2:
                odd = odd.times(Complex(odd.re.like(0.5**0.5), odd.re.like(-(0.5**0.5))))
            if 4 * k >= radix:
                odd = odd.turned()
            yield k, evens[k].plus(odd)
            yield k + radix // 2, evens[k].minus(odd)


def _odd_outputs(x: Sequence[Complex]) -> Iterator[tuple[int, Complex]]:
    radix = len(x)
    # Inputs j and -j share a cosine, and so do outputs k and -k.
    half = range(1, radix // 2 + 1)
    sums, gaps = [x[j].plus(x[-j]) for j in half], [x[j].minus(x[-j]) for j in half]
    yield 0, reduce(Complex.plus, sums, x[0])
    for k in half:
        roots = [cmath.exp(2j * math.pi * j * k / radix) for j in half]
        even, odd = x[0], Complex(*(part * roots[0].imag for part in gaps[0]))
        for j, root in enumerate(roots):
            even = Complex(*(fma(a, root.real, b) for a, b in zip(sums[j], even, strict=True)))
            if j:
                odd = Complex(*(fma(a, root.imag, b) for a, b in zip(gaps[j], odd, strict=True)))
        yield k, even.plus(odd.turned())
        yield radix - k, even.minus(odd.turned())


def get(address: Value) -> Complex:
    return Complex(load(address, FLOAT32, LANES), load(address + VECTOR, FLOAT32, LANES))


def _get_at(address: Value, offset: int) -> Complex:
    return get(address + offset)


def _factor(table: Value, index: Value) -> Complex:
    return Complex(*(load(table + index * 8 + at, FLOAT32).spread(LANES) for at in (0, 4)))


class Transform:
    def __init__(self, code: Code, size: int, tables: Value) -> None:
        self.code, self.size, self.length = code, size, fourier_of(size).length
        self.twiddles, self.places = tables, tables + 8 * self.length
        self.factors = self.places + 4 * (self.length + 1)

    def put(self, address: Value, value: Complex) -> None:
        store(address, value.re)
        store(address + VECTOR, value.im)

    def transform(self, buffer: Value) -> None:
        """Run a decimation-in-frequency FFT in place.

        Its output is permuted, so read it with `at`.
        """
        span = self.length
        for radix in _radices(self.length) or ():
            part = span // radix
            with self.code.loop(0, self.length, span) as block, self.code.loop(0, part) as j:
                first, gap = buffer + (block + j) * PAIR, part * PAIR
                for k, value in _outputs(partial(_get_at, first), range(0, radix * gap, gap)):
                    if k and part > 1:
                        value = value.times(_factor(self.twiddles, j * (k * self.length // span)))
                    self.put(first + k * gap, value)
            span = part

    def at(self, buffer: Value, frequency: Value) -> Complex:
        return get(buffer + load(self.places + frequency * 4, INT32).to(INT64))


def two_powers(a: Complex, b: Complex, twiddle: Complex) -> tuple[Value, Value]:
    """Return a real signal's power at the frequencies k and n / 2 - k.

    Pairs of adjacent samples were transformed as complex values, and `a` and `b` are that
    transform's results at the two frequencies.
    """
    even = Complex(a.re + b.re, a.im - b.im)
    odd = Complex(a.im + b.im, b.re - a.re).times(twiddle)
    return even.plus(odd).power() * 0.25, even.minus(odd).power() * 0.25


def write_power(
    code: Code,
    size: int,
    tables: Value,
    root: bool,
    given: Value,
    wanted: Value,
    ahead: Sequence[tuple[Value, Value]] = (),
) -> None:
    """Write the power spectrum of `size` vectors at `given` as `size // 2 + 1` vectors at `wanted`.

    Both buffers are overwritten. With `root`, the results are magnitudes instead of their squares.
    `ahead` gives the address and size of memory that will be needed next. It is prefetched a little
    at a time, since a burst of prefetches would stall as loads do.
    """
    fourier = Transform(code, size, tables)
    length = fourier.length

    def put(frequency: Value, power: Value) -> None:
        store(wanted + frequency * VECTOR, intrinsic("sqrt", power) if root else power)

    if is_direct(size):
        fourier.transform(given)
        steps = [(start, count / max(length // 2, 1) + 1) for start, count in ahead]
        with code.loop(0, length // 2 + 1) as k:
            for start, step in steps:
                prefetch(start + k * step)
            a, b = fourier.at(given, k), fourier.at(given, length - k)
            low, high = two_powers(a, b, _factor(fourier.factors, k))
            put(length - k, high)
            put(k, low)
        return
    with code.loop(0, size) as n:
        value = load(given + n * VECTOR, FLOAT32, LANES)
        chirp = _factor(fourier.factors + 8 * length, n)
        fourier.put(wanted + n * PAIR, Complex(value * chirp.re, value * chirp.im))
    with code.loop(2 * size, 2 * length) as n:
        store(wanted + n * VECTOR, code.constant(0, FLOAT32, LANES))
    fourier.transform(wanted)
    with code.loop(0, length) as k:
        fourier.put(given + k * PAIR, fourier.at(wanted, k).times(_factor(fourier.factors, k)))
    # A second forward FFT is the inverse in reversed order. The final chirp is left out, since it
    # changes only the phases.
    fourier.transform(given)
    with code.loop(0, size // 2 + 1) as k:
        put(k, fourier.at(given, length - k).power())
