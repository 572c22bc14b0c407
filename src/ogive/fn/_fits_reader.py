"""The `experimental.readers.fits` source."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Unpack

from ogive.core import dtypes
from ogive.core.batch import Batch
from ogive.core.dtypes import Array
from ogive.core.errors import ArgumentError
from ogive.fn import _arguments as read
from ogive.fn._arguments import Data
from ogive.fn._array_files import array_files, check_alike
from ogive.fn._reader import Order, reader, reader_of
from ogive.fn._stored_files import StoredFiles
from ogive.graph.lazy import Lazy
from ogive.graph.node import UNKNOWN
from ogive.graph.run import Run
from ogive.sources.filesystem import FileSystem
from ogive.sources.fits import images
from ogive.sources.listing import PathLike


class _FitsFiles(StoredFiles):
    def __init__(self, fs: FileSystem, paths: list[str], numbers: list[int]) -> None:
        super().__init__(fs, paths)
        self._numbers = numbers

    def known(self) -> list[Any]:
        return [UNKNOWN] * len(self._numbers)

    def load(self, run: Run, indices: Array) -> list[Lazy]:
        paths, outputs = self.names(indices), []
        files = run.each(lambda i: images(self.fs, paths[i], self._numbers))
        for arrays in zip(*files, strict=True):
            kinds = [dtypes.of(array.dtype) for array in arrays]
            check_alike(kinds, [array.shape for array in arrays], "save them with one dtype")
            outputs.append(Lazy.of(Batch(arrays))._replace(names=paths))
        return outputs


@reader("experimental.readers.fits")
def fits(
    *,
    file_root: PathLike | None = None,
    file_list: PathLike | None = None,
    files: Iterable[PathLike] | None = None,
    file_filter: str | Sequence[str] = "*.fits",
    hdu_indices: int | Sequence[int] = 2,
    storage_options: Mapping[str, Any] | None = None,
    **order: Unpack[Order],
) -> Data:
    """Read images from FITS files, with one output for each of `hdu_indices`.

    The images may be compressed, and their BSCALE and BZERO are applied. This needs the extra
    `fits`.

    Args:
        file_root: Alone, a folder whose files are read, and then those directly in its folders.
            Otherwise, where relative paths start.
        file_list: A text file with a path on each line.
        files: Paths, in order.
        file_filter: A glob for the names in `file_root`, which distinguishes case.
        hdu_indices: The header and data units to read. The primary one is 1, and the default is
            the first extension.
        storage_options: What fsspec's driver needs, if the paths are URLs such as `s3://...`.
        **order: The order of the epochs, as in `readers.file`.
    """
    numbers = read.constant("hdu_indices", hdu_indices).ravel()
    if not numbers.size or numbers.dtype.kind == "f" or (numbers < 1).any():
        raise ArgumentError(
            f"hdu_indices must be whole numbers from 1, the primary HDU, not {read.shown(numbers)}"
        )
    fs, paths = array_files(file_root, file_list, files, file_filter, storage_options)
    return reader_of(_FitsFiles(fs, paths, numbers.tolist()), **order)
