"""The CRC-16 with the polynomial x^16 + x^15 + x^2 + 1, which FLAC uses."""

import numpy as np

from ogive.kernels.compiler import vectors as v
from ogive.kernels.compiler.arrays import load, store
from ogive.kernels.compiler.kernel import compiled_with
from ogive.kernels.compiler.machine import Passes
from ogive.kernels.cpu.annotations import Bytes

_WIDTH = 32
SCRATCH_BYTES = 17 * _WIDTH


@compiled_with(Passes.UNROLL)
def crc16(data: Bytes, scratch: Bytes) -> int:
    """Return the checksum of `data`, which is the remainder of a division by the polynomial.

    The polynomial's 256th power is the same polynomial in x^256. To divide by that multiple first,
    the usual shift register runs with a vector of 32 bytes in place of each bit.
    """
    whole, z = len(data) & -_WIDTH, v.splat(0, np.uint8, _WIDTH)
    register = z, z, z, z, z, z, z, z, z, z, z, z, z, z, z, z
    for i in range(0, whole, _WIDTH):
        top, new = register[0], load(data, i, _WIDTH)
        register = register[1] ^ top, *register[2:14], register[14] ^ top, register[15], new ^ top
    for i in range(16):
        store(scratch, i * _WIDTH, register[i])
    for i in range(whole, len(data)):
        scratch[16 * _WIDTH + i - whole] = data[i]
    remainder = 0
    for i in range(16 * _WIDTH + len(data) - whole):
        remainder ^= scratch[i] << 8
        for _ in range(8):
            remainder = remainder << 1 ^ (0x18005 if remainder & 0x8000 else 0)
    return remainder
