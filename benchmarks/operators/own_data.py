"""`readers.dataset` and `readers.parquet`, beside torch's DataLoader. A call is an epoch."""

from collections.abc import Callable, Iterator
from functools import partial
from io import BytesIO
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import torch
from PIL import Image
from torch.utils.data import DataLoader, Dataset, TensorDataset

import ogive as og
from benchmarks.files import write_photos
from benchmarks.timing import THREADS, Case
from ogive import fn
from ogive.torch import Loader

BATCH = 256


class _Mapped(Dataset):
    def __init__(self, rows: Any, convert: Callable[[Any], Any]) -> None:
        self.rows, self.convert = rows, convert

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, index: int) -> Any:
        return self.convert(self.rows[index])


class _Table(Dataset):
    """A table that is wholly in memory, whose rows are taken a batch at a time."""

    def __init__(self, path: Path, convert: Callable[[dict[str, Any]], Any]) -> None:
        self.table, self.convert = pq.read_table(path).combine_chunks(), convert

    def __len__(self) -> int:
        return len(self.table)

    def __getitems__(self, indices: list[int]) -> list[Any]:
        return [self.convert(row) for row in self.table.take(indices).to_pylist()]


def _opened(row: tuple[bytes, int]) -> tuple[Image.Image, int]:
    return Image.open(BytesIO(row[0])).convert("RGB"), row[1]


def _resized(row: tuple[bytes, int]) -> tuple[torch.Tensor, int]:
    image, label = _opened(row)
    return torch.from_numpy(np.array(image.resize((224, 224), Image.BILINEAR))), label


def _photo(row: dict[str, Any]) -> tuple[torch.Tensor, int]:
    return _resized((row["image"]["bytes"], row["id"]))


def _tokens(row: dict[str, Any]) -> tuple[torch.Tensor, int]:
    return torch.tensor(row["tokens"], dtype=torch.int32), row["id"]


def _epoch(loader: Any) -> torch.Tensor:
    """Return each sample's first value, in the order of the samples' ids."""
    firsts, ids = zip(*((x.flatten(1)[:, 0].clone(), ids) for x, ids in loader), strict=True)
    return torch.cat(firsts)[torch.cat(ids).argsort()]


def _case(work: str, outputs: Any, dataset: Dataset, tolerance: int = 0) -> Case:
    ours = Loader(og.Pipeline(outputs, batch_size=BATCH, threads=THREADS))
    peers = {
        f"DataLoader, {n} workers": partial(
            _epoch, DataLoader(dataset, BATCH, True, num_workers=n, persistent_workers=n > 0)
        )
        for n in (0, THREADS)
    }

    def check(firsts: torch.Tensor) -> None:
        expected = next(iter(peers.values()))()
        assert ((firsts.double() - expected).abs() <= tolerance).double().mean() > 0.99

    return Case(work, partial(_epoch, ours), dict(peers), check)


def _small(images: Any, ids: Any, decode: bool = True) -> tuple[Any, Any]:
    return fn.resize(fn.decoders.image(images) if decode else images, size=[224, 224]), ids


def cases() -> Iterator[Case]:
    rng = np.random.default_rng(0)
    dataset = partial(fn.readers.dataset, random_shuffle=True)
    parquet = partial(fn.readers.parquet, random_shuffle=True)
    vectors = rng.random((20_000, 64), "f4")
    rows: Any = list(zip(vectors, range(len(vectors)), strict=True))
    yield _case("`readers.dataset`, a list of 64 floats and a label", dataset(rows), rows)
    rows = TensorDataset(torch.from_numpy(vectors), torch.arange(len(vectors)))
    yield _case("`readers.dataset`, a `TensorDataset` of the same", dataset(rows), rows)

    with TemporaryDirectory() as name:
        write_photos(folder := Path(name), 4 * BATCH)
        jpegs = [path.read_bytes() for path in sorted(folder.rglob("*.jpg"))]
        rows = list(zip(jpegs, range(len(jpegs)), strict=True))
        theirs = _Mapped(rows, _resized)
        outputs = _small(*dataset(_Mapped(rows, _opened)), decode=False)
        yield _case("`readers.dataset`, PIL images to 224x224", outputs, theirs, 4)
        yield _case("`readers.dataset`, JPEG bytes to 224x224", _small(*dataset(rows)), theirs, 4)

        images = [{"bytes": jpeg, "path": "a.jpg"} for jpeg in jpegs]
        table = pa.table({"image": images, "id": range(len(images))})
        pq.write_table(table, path := folder / "photos.parquet", row_group_size=100)
        outputs = _small(*parquet(path, ["image", "id"], buffer_bytes=table.nbytes // 2))
        work = "`readers.parquet`, JPEGs to 224x224, twice the buffer"
        yield _case(work, outputs, _Table(path, _photo), 4)

        tokens = list(rng.integers(0, 50_000, (20_000, 512), "i4"))
        table = pa.table({"tokens": tokens, "id": range(len(tokens))})
        pq.write_table(table, path := folder / "tokens.parquet", row_group_size=1000)
        for size, buffer in (("within", 1 << 29), ("twice", table.nbytes // 2)):
            outputs = parquet(path, ["tokens", "id"], buffer_bytes=buffer)
            work = f"`readers.parquet`, 512 tokens, {size} the buffer"
            yield _case(work, outputs, _Table(path, _tokens))
