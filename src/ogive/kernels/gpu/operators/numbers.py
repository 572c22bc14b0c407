"""Loading, storing and converting values, with the operators' rounding and saturation.

A dtype is passed by its name. Bools are bytes in memory, and single bits in registers.
"""

import numpy as np
import triton
import triton.language as tl


@triton.constexpr_function
def stored(dtype: str) -> tl.dtype:
    return getattr(tl, "uint8" if dtype == "bool" else dtype)


@triton.constexpr_function
def size_of(dtype: str) -> int:
    return np.dtype(dtype).itemsize


@triton.constexpr_function
def _unsigned(dtype: str) -> tl.dtype:
    return getattr(tl, f"uint{8 * np.dtype(dtype).itemsize}")


@triton.constexpr_function
def _half(real: tl.dtype) -> float:
    """Return the float just below 0.5. Adding 0.5 itself would round that very number up to 1."""
    return 0.5 - 2.0 ** (-2 - int(real.fp_mantissa_width))


@triton.constexpr_function
def _least(whole: tl.dtype) -> int:
    return int(whole.get_int_min_value())


@triton.constexpr_function
def _greatest(whole: tl.dtype) -> int:
    return int(whole.get_int_max_value())


@triton.jit
def pointer(address: tl.tensor, dtype: tl.constexpr) -> tl.tensor:
    return address.to(tl.pointer_type(stored(dtype)))


@triton.jit
def gathered(place: tl.tensor, inside: tl.tensor) -> tl.tensor:
    """Load a tile with a warp's threads along its rows, where the addresses are closest together.

    Triton puts the threads along the axis that it believes most contiguous, and otherwise down the
    columns. Since no alignment is claimed, it still loads single values. The addresses must vary
    along the rows.
    """
    if len(place.shape) == 2 and place.shape[1] > 1:
        place = place.to(tl.int64).to(place.dtype)  # Hints are kept only on a new value.
        place = tl.multiple_of(tl.max_contiguous(place, (1, 2)), (1, 1))
    return tl.load(place, inside, 0)


@triton.jit
def from_memory(value: tl.tensor, dtype: tl.constexpr) -> tl.tensor:
    if dtype == "bool":
        value = value != 0
    return value


@triton.jit
def from_field(field: tl.tensor, dtype: tl.constexpr) -> tl.tensor:
    """Return the value of `dtype` that lies in the low bytes of a field."""
    bits = tl.load(field).to(_unsigned(dtype))
    return from_memory(bits.to(stored(dtype), bitcast=True), dtype)


@triton.jit
def like(x: tl.tensor, number: tl.constexpr) -> tl.tensor:
    return tl.full((), number, x.dtype)


@triton.jit
def divided(a: tl.tensor, b: tl.tensor) -> tl.tensor:
    """Return a / b, correctly rounded. Triton's float32 division is only approximate."""
    return tl.div_rn(a, b) if a.dtype == tl.float32 else a / b


@triton.jit
def root(x: tl.tensor) -> tl.tensor:
    return tl.sqrt_rn(x) if x.dtype == tl.float32 else tl.sqrt(x)


@triton.jit
def convert(x: tl.tensor, dtype: tl.constexpr) -> tl.tensor:
    """Return the nearest value of `dtype`.

    Integers saturate, ties go away from zero and NaN becomes 0. Floats round as IEEE 754 does.
    """
    wanted: tl.constexpr = stored(dtype)
    if x.dtype == tl.int1:
        x = x.to(tl.uint8)
    if x.dtype == tl.float16 and wanted != tl.float16:
        x = x.to(tl.float32)
    if dtype == "bool":
        x = x != 0
    elif wanted == tl.float16 and x.dtype.is_int():
        x = x.to(tl.float32).to(wanted)
    elif wanted.is_floating():
        x = x.to(wanted)
    elif x.dtype.is_floating():
        x = _rounded(x, wanted)
    else:
        if _least(x.dtype) < _least(wanted):
            x = tl.maximum(x, like(x, _least(wanted)))
        if _greatest(x.dtype) > _greatest(wanted):
            x = tl.minimum(x, like(x, _greatest(wanted)))
        x = x.to(wanted)
    return x


@triton.jit
def _rounded(x: tl.tensor, wanted: tl.constexpr) -> tl.tensor:
    half, least = like(x, _half(x.dtype)), like(x, _least(wanted) * 1.0)
    if wanted.is_int_signed():
        x = tl.where(x == x, x + tl.where(x < 0, -half, half), 0)
    else:
        x += half
    x = tl.where(x > least, x, least)
    if wanted.primitive_bitwidth < 32:
        whole = tl.minimum(x, like(x, _greatest(wanted) * 1.0)).to(tl.int32).to(wanted)
    else:
        fits = x < like(x, _greatest(wanted) + 1.0)
        whole = tl.where(fits, x, 0).to(wanted)
        whole = tl.where(fits, whole, like(whole, _greatest(wanted)))
    return whole
