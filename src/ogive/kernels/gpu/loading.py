"""Loading a tile on a GPU. Strides, `where`, `nodata`, `abs` and NaN are all handled here.

Values are passed around as their bits, sign-extended to the width of a key. A tile has the axes
(value, slice, lane). Each thread holds the whole first axis, so reducing along it needs no
communication.
"""

import triton
import triton.language as tl

from ogive.kernels import tables
from ogive.kernels.gpu import layout


@triton.constexpr_function
def signed(bits: int) -> tl.dtype:
    return getattr(tl, f"int{bits}")


@triton.constexpr_function
def key_type(bits: int) -> tl.dtype:
    return tl.int64 if bits == 64 else tl.int32


@triton.constexpr_function
def greatest_key(bits: int) -> int:
    """Return the greatest integer of a key's width."""
    return (1 << max(bits, 32) - 1) - 1


@triton.jit
def unsigned(x: tl.tensor) -> tl.tensor:
    if x.dtype == tl.int64:
        return x.to(tl.uint64, bitcast=True)
    else:
        return x.to(tl.uint32, bitcast=True)


@triton.jit
def place(
    program: tl.tensor, slices: tl.tensor, view: tl.constexpr
) -> tuple[tl.tensor, tl.tensor, tl.tensor]:
    """Return a program's slice indices as a column, a mask of those that exist, and its part."""
    groups = tl.cdiv(slices, view.height).to(tl.int32)
    own = program % groups * view.height + tl.arange(0, view.height)[:, None]
    across: tl.constexpr = view.vector if view.adjacent == "across" else 1
    exist = own // across < slices.to(tl.int32) // across if view.height > 1 else own == own
    return own, exist, program // groups


@triton.jit
def row_of(row: tl.tensor, tile: tl.tensor, view: tl.constexpr) -> tl.tensor:
    """Advance from the table row of an earlier tile to the row of the segment that has `tile`."""
    if view.many:
        while tile >= tl.load(row + layout.END_TILE):
            row += layout.LEVELS + layout.LEVEL * (view.kept + view.reduced)
    return row


@triton.jit
def _steps(
    at: tl.tensor, index: tl.tensor, levels: tl.constexpr, which: tl.constexpr, unit: tl.constexpr
) -> tl.tensor:
    offsets = tl.zeros_like(index).to(tl.int64)
    for level in tl.static_range(levels):
        digit = index
        if level < levels - 1:
            size = tl.load(at + layout.LEVEL * level).to(tl.uint32)
            index = (unsigned(digit) // size).to(tl.int32)
            digit -= index * size.to(tl.int32)
        if level == 0 and unit:
            offsets += digit.to(tl.int64)
        else:
            offsets += digit.to(tl.int64) * tl.load(at + layout.LEVEL * level + 1 + which)
    return offsets


@triton.jit
def pointers(
    row: tl.tensor,
    own: tl.tensor,
    index: tl.tensor,
    which: tl.constexpr,
    kind: tl.constexpr,
    view: tl.constexpr,
) -> tl.tensor:
    """Return pointers to `index` of slices `own` in a segment's values, mask or output."""
    strides: tl.constexpr = layout.VALUES if view.alike else which
    unit: tl.constexpr = view.adjacent if strides == layout.VALUES else ""
    levels = row + layout.LEVELS
    offsets = _steps(levels, own, view.kept, strides, unit == "across") + _steps(
        levels + layout.LEVEL * view.kept, index, view.reduced, strides, unit == "along"
    )
    base = tl.load(row + layout.ADDRESSES + which).to(tl.pointer_type(kind))
    if len(offsets.shape) == 3:
        return tiled(base, offsets, view.vector if unit != "" else 1, view)
    else:
        return base + offsets


@triton.jit
def tiled(
    base: tl.tensor, offsets: tl.tensor, vector: tl.constexpr, view: tl.constexpr
) -> tl.tensor:
    """Return a tile of pointers, with hints that runs of `vector` are contiguous and aligned.

    Triton assigns threads to axes in the order of their hinted contiguity, and vectorises only what
    is also aligned. Claiming runs of 4, 2 and 1 therefore gives every tile the same thread layout,
    without making any load wider.
    """
    # Triton drops a hint unless it is given in the function that computed the value.
    at = base + offsets
    size: tl.constexpr = at.dtype.element_ty.primitive_bitwidth // 8
    aligned: tl.constexpr = min(size * vector, 16)
    across: tl.constexpr = view.adjacent == "across"
    slices: tl.constexpr = min(max(vector, 4) if across else 2, at.shape[1])
    lanes: tl.constexpr = min(2 if across else max(vector, 4), at.shape[2])
    at = tl.multiple_of(at, [size, aligned if across else size, size if across else aligned])
    return tl.max_contiguous(at, [1, slices, lanes])


@triton.jit
def positions(
    row: tl.tensor, tile: tl.tensor, exist: tl.tensor, view: tl.constexpr
) -> tuple[tl.tensor, tl.tensor]:
    """Return a tile's positions in its segment, and a mask of the vectors that hold any value."""
    start = (tile - tl.load(row + layout.FIRST_TILE)).to(tl.int32) * (view.depth * view.width)
    steps = tl.arange(0, view.depth)[:, None, None] * view.width
    steps += tl.arange(0, view.width)[None, None, :]
    # Start at an aligned address. Reading early is safe, as an aligned vector stays in its page.
    if view.ragged:
        start -= (tl.load(row + layout.ADDRESSES) % 16 // (view.stored.bits // 8)).to(tl.int32)
    left = tl.load(row + layout.LENGTH).to(tl.int32) - start
    along: tl.constexpr = view.vector if view.adjacent == "along" else 1
    return start + steps, exist[None] & (steps // along < tl.cdiv(left, along))


@triton.jit
def by_thread(x: tl.tensor, view: tl.constexpr) -> tl.tensor:
    """Move the values of each vector, which one thread holds, to the first axis."""
    if view.adjacent == "along" and view.vector > 1:
        lanes: tl.constexpr = view.width // view.vector
        x = tl.reshape(x, [view.depth, x.shape[1], lanes, view.vector])
        x = tl.permute(x, [0, 3, 1, 2])
        x = tl.reshape(x, [view.depth * view.vector, x.shape[2], lanes])
    return x


@triton.jit
def fetch(
    row: tl.tensor, tile: tl.tensor, own: tl.tensor, exist: tl.tensor, view: tl.constexpr
) -> tl.tensor:
    """Load a tile's raw bits, without applying any filter."""
    index, inside = positions(row, tile, exist, view)
    at = pointers(row, own[None], index, layout.VALUES, signed(view.stored.bits), view)
    return tl.load(at, inside)


@triton.jit
def _filtered(
    row: tl.tensor,
    tile: tl.tensor,
    own: tl.tensor,
    exist: tl.tensor,
    stored: tl.tensor,
    view: tl.constexpr,
) -> tuple[tl.tensor, tl.tensor]:
    index, inside = positions(row, tile, exist, view)
    if view.masked:
        inside &= tl.load(pointers(row, own[None], index, layout.MASK, tl.int8, view), inside) != 0
    if view.ragged:
        inside &= unsigned(index) < tl.load(row + layout.LENGTH).to(tl.uint32)
    return settled(row, stored, inside, view)


@triton.jit
def load_in_order(
    row: tl.tensor, tile: tl.tensor, own: tl.tensor, exist: tl.tensor, view: tl.constexpr
) -> tuple[tl.tensor, tl.tensor]:
    """Load a tile in the order of `positions`.

    Return its bits and the mask of unfiltered values.
    """
    return _filtered(row, tile, own, exist, fetch(row, tile, own, exist, view), view)


@triton.jit
def settle_tile(
    row: tl.tensor,
    tile: tl.tensor,
    own: tl.tensor,
    exist: tl.tensor,
    stored: tl.tensor,
    view: tl.constexpr,
) -> tuple[tl.tensor, tl.tensor]:
    """Apply the filters to a fetched tile. Return its bits and mask, rearranged by `by_thread`."""
    bits, wanted = _filtered(row, tile, own, exist, stored, view)
    return by_thread(bits, view), by_thread(wanted, view)


@triton.jit
def load_tile(
    row: tl.tensor, tile: tl.tensor, own: tl.tensor, exist: tl.tensor, view: tl.constexpr
) -> tuple[tl.tensor, tl.tensor]:
    return settle_tile(row, tile, own, exist, fetch(row, tile, own, exist, view), view)


@triton.jit
def settled(
    row: tl.tensor, stored: tl.tensor, wanted: tl.tensor, view: tl.constexpr
) -> tuple[tl.tensor, tl.tensor]:
    """Convert stored bits to those of the pooled dtype, and remove nodata from `wanted`."""
    bits = stored.to(key_type(view.stored.bits))
    if view.stored.kind == "b":
        bits = (bits != 0).to(tl.int32)
    if view.nodata:
        select = tl.load(row + layout.SELECT).to(bits.dtype)
        past = (bits & select) - tl.load(row + layout.NODATA).to(bits.dtype)
        wanted &= unsigned(past) >= unsigned(tl.load(row + layout.NODATA_SPAN).to(bits.dtype))
    wide: tl.constexpr = key_type(view.pooled.bits)
    if view.stored.name == view.pooled.name:
        return bits, wanted
    elif view.pooled.name == "float32":
        return floats_of(bits, view.stored).to(wide, bitcast=True), wanted
    elif view.pooled.name == "float64":
        return floats_of(bits, view.stored).to(tl.float64).to(wide, bitcast=True), wanted
    elif view.stored.kind == "u":
        return bits.to(wide) & (1 << view.stored.bits) - 1, wanted
    else:
        return bits.to(wide), wanted


@triton.jit
def floats_of(bits: tl.tensor, form: tl.constexpr) -> tl.tensor:
    """Return the float32, or float64, that the bits of a float stand for."""
    if form.bits == 64:
        return bits.to(tl.float64, bitcast=True)
    elif form.bits == 32 or form.name == "bfloat16":
        return (bits << 32 - form.bits).to(tl.float32, bitcast=True)
    elif form.name == "float8_e4m3fn":
        # Its fields fit inside a float16's, whose exponent bias is greater by 8.
        half = (bits << 7 & ~0x4000).to(tl.int16).to(tl.float16, bitcast=True)
        return tl.where(bits & 0x7F == 0x7F, float("nan"), half.to(tl.float32) * 256)
    else:
        return (bits << 16 - form.bits).to(tl.int16).to(tl.float16, bitcast=True).to(tl.float32)


@triton.jit
def keys_of(bits: tl.tensor, wanted: tl.tensor, view: tl.constexpr) -> tuple[tl.tensor, tl.tensor]:
    """Return the keys that `kernels/coding.py` defines, and `wanted` without the NaNs."""
    width: tl.constexpr = view.pooled.bits
    if view.pooled.kind == "f":
        keys = bits & (1 << width - 1) - 1
        wanted &= keys <= view.pooled.largest
        if not view.absolute:
            keys ^= bits >> max(width, 32) - 1
    elif view.pooled.kind == "i" and not view.absolute:
        keys = bits
    else:
        keys = tl.where(bits < 0, 0 - bits, bits) if view.pooled.kind == "i" else bits
        keys = keys & (1 << width) - 1 if width < 32 else keys ^ -greatest_key(width) - 1
    return keys, wanted


@triton.jit
def float_of_key(keys: tl.tensor, form: tl.constexpr) -> tl.tensor:
    sign = keys >> max(form.bits, 32) - 1
    return floats_of((keys ^ sign) | (sign << form.bits - 1), form)


@triton.jit
def integer_of_key(keys: tl.tensor, view: tl.constexpr) -> tl.tensor:
    """Return the integers that keys stand for, modulo 2^64."""
    if view.pooled.bits < 32 or (view.pooled.kind == "i" and not view.absolute):
        return keys.to(tl.int64)
    else:
        return keys.to(tl.int64) + (1 << 31 if view.pooled.bits == 32 else -1 << 63)


@triton.jit
def float_of_integer(keys: tl.tensor, view: tl.constexpr) -> tl.tensor:
    """Return the float64 nearest to each integer that a key stands for."""
    if view.pooled.kind == "i" and not view.absolute:
        return keys.to(tl.float64)
    else:
        return unsigned(integer_of_key(keys, view)).to(tl.float64)


@triton.jit
def how_many(flags: tl.tensor) -> tl.tensor:
    """Return how many of each thread's flags are set."""
    return tl.sum(flags.to(tl.int32), 0)


@triton.jit
def per_slice(counts: tl.tensor) -> tl.tensor:
    return tl.sum(counts, 1, keep_dims=True)


@triton.jit
def no_counts(view: tl.constexpr) -> tl.tensor:
    lanes: tl.constexpr = view.width // view.vector if view.adjacent == "along" else view.width
    return tl.zeros([view.height, lanes], tl.int32)


@triton.jit
def add_total(at: tl.tensor, counts: tl.tensor, exist: tl.tensor) -> None:
    """Add each slice's total to an int64 that other programs add to as well."""
    total = per_slice(counts)
    tl.atomic_add(at, total.to(tl.int64), exist & (total != 0), sem="relaxed")


@triton.jit
def add_counts(at: tl.tensor, counted: tl.tensor, wanted: tl.tensor, exist: tl.tensor) -> None:
    """Add to the counts at the start of each slice's tally.

    MASKED starts at the slice's length, and the unmasked values are subtracted from it.
    """
    add_total(at + tables.COUNT, counted, exist)
    add_total(at + tables.NANS, wanted - counted, exist)
    add_total(at + tables.MASKED, 0 - wanted, exist)


@triton.jit
def no_range(view: tl.constexpr) -> tuple[tl.tensor, tl.tensor]:
    """Return each thread's least and greatest key, before it has seen any."""
    top: tl.constexpr = greatest_key(view.pooled.bits)
    least = tl.full(no_counts(view).shape, top, key_type(view.pooled.bits))
    return least, ~least


@triton.jit
def extended(
    least: tl.tensor, greatest: tl.tensor, keys: tl.tensor, chosen: tl.tensor
) -> tuple[tl.tensor, tl.tensor]:
    """Extend each thread's minimum and maximum by the `chosen` keys of a tile."""
    top: tl.constexpr = greatest_key(keys.dtype.primitive_bitwidth)
    least = tl.minimum(least, tl.min(tl.where(chosen, keys, top), 0))
    return least, tl.maximum(greatest, tl.max(tl.where(chosen, keys, -top - 1), 0))


@triton.jit
def widen(at: tl.tensor, least: tl.tensor, greatest: tl.tensor, exist: tl.tensor) -> None:
    """Merge the threads' minimum and maximum into each slice's range, with atomics."""
    least, greatest = tl.min(least, 1, keep_dims=True), tl.max(greatest, 1, keep_dims=True)
    tl.atomic_min(at + tables.LOW, least.to(tl.int64), exist, sem="relaxed")
    tl.atomic_max(at + tables.HIGH, greatest.to(tl.int64), exist, sem="relaxed")
