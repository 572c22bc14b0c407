"""Finding the sizes in the headers of a batch of JPEG files."""

from ogive.kernels.compiler.kernel import Kernel
from ogive.kernels.cpu.annotations import Bytes, Ints, IntTable

_BASELINE, _PROGRESSIVE, _HUFFMAN_TABLE = 0xC0, 0xC2, 0xC4
_START_OF_SCAN, _QUANTIZATION_TABLE, _RESTART_INTERVAL = 0xDA, 0xDB, 0xDD
_APP0, _APP1, _APP15, _COMMENT = 0xE0, 0xE1, 0xEF, 0xFE


@Kernel
def scan_jpeg_headers(heads: Bytes, ends: Ints, found: IntTable) -> None:
    """Describe the files whose first bytes lie back to back in `heads`, between `ends`.

    Each row of `found`, which starts as zeros, gets the height, the width, the components, and
    where the EXIF block starts and ends. The height stays 0 unless the header is whole and usual.
    """
    for i in range(len(ends) - 1):
        at, last, height = ends[i] + 2, ends[i + 1] - 10, -1
        if at > last or heads[at - 2] != 0xFF or heads[at - 1] != 0xD8:
            continue
        while at <= last and heads[at] == 0xFF:
            marker, end = heads[at + 1], at + 2 + (heads[at + 2] << 8 | heads[at + 3])
            if marker == _START_OF_SCAN:
                found[i, 0] = max(height, 0)
                break
            if marker >= _BASELINE and marker <= _PROGRESSIVE and height < 0:
                height = heads[at + 5] << 8 | heads[at + 6]
                found[i, 1] = heads[at + 7] << 8 | heads[at + 8]
                found[i, 2] = heads[at + 9]
            elif marker == _APP1:
                name = heads[at + 4] << 24 | heads[at + 5] << 16 | heads[at + 6] << 8
                if name | heads[at + 7] == 0x45786966 and not heads[at + 8]:  # "Exif\0"
                    if found[i, 4]:
                        break
                    found[i, 3] = at + 10
                    found[i, 4] = end
            elif not (
                (marker >= _APP0 and marker <= _APP15)
                or marker in (_HUFFMAN_TABLE, _QUANTIZATION_TABLE, _RESTART_INTERVAL, _COMMENT)
            ):
                break
            at = end
