"""`readers.dataset`, and what `Loader` makes of its fields."""

import io
import threading

import numpy as np
import pytest
import torch
from PIL import Image
from torch.utils.data import ChainDataset, Subset, TensorDataset

import ogive as og
from ogive import fn
from ogive.core.errors import BadFileError
from ogive.torch import Loader


@og.pipeline_def(batch_size=3)
def rows(dataset, **arguments):
    return fn.readers.dataset(dataset, **arguments)


def column(pipeline, output=0):
    return [sample.tolist() for batch in pipeline for sample in batch[output]]


class Calling:
    def __init__(self, row, length=7):
        self.row, self.length = row, length

    def __len__(self):
        return self.length

    def __getitem__(self, index):
        return self.row(index)


@pytest.mark.parametrize(
    ("values", "dtype"),
    [
        ([1, -(2**63), True, 7], "i8"),
        ([0.1, 2, float("inf"), 3.0], "f8"),
        ([True, False, True, True], "?"),
        ([np.float32(0.5), 1, 2.0, np.float32(3)], "f4"),
        ([[], [], [1, 2], [3]], "i8"),
        ([[[1.5, 2]], [], [[1, 2], [3, 4]], [(5, 6)]], "f8"),
        ([np.arange(n * 4, dtype=">i2").reshape(4, n).T for n in (1, 0, 3, 3)], "i2"),
        ([np.arange(n, dtype="f4")[::-1] for n in (9000, 2, 8000, 1)], "f4"),
        (np.arange(24, dtype="u2").reshape(3, 2, 4).T, "u2"),
        (torch.arange(8.0).reshape(4, 2), "f4"),
        ([torch.arange(n) for n in (2, 2, 2, 1)], "i8"),
        ([torch.ones(n, requires_grad=True) for n in (2, 2, 2, 1)], "f4"),
    ],
)
def test_numbers_and_arrays(values, dtype):
    pipeline = rows(values)
    assert column(pipeline) == [
        x.tolist() if hasattr(x, "tolist") else np.array(x).tolist() for x in values
    ]
    assert pipeline.run()[0].dtype == dtype


def test_outputs_do_not_share_the_datasets_memory():
    for size in (3, 90_000):
        data = np.zeros((1, size))
        rows(data).run()[0][0][:] = rows(list(data)).run()[0][0][:] = 1
        assert not data.any()


@pytest.mark.parametrize("mode", ["RGB", "RGBA", "L", "P", "1", "I", "F"])
def test_pil_images(mode):
    pixels = np.random.default_rng(0).integers(0, 256, (5, 4, 3), "u1")
    image = Image.fromarray(pixels).convert(mode)
    (batch,) = rows([image, image.crop((0, 0, 2, 2))]).run()
    assert batch.layout == "HWC"
    assert batch[0].tolist() == np.atleast_3d(image).tolist()
    assert batch[1].tolist() == np.atleast_3d(image)[:2, :2].tolist()


def test_encoded_images_reach_a_decoder(tmp_path):
    Image.new("RGB", (2, 1), (1, 2, 3)).save(file := io.BytesIO(), "PNG")
    (path := tmp_path / "a.png").write_bytes(png := file.getvalue())
    cells = [png, bytearray(png), {"bytes": png, "path": None}, {"bytes": None, "path": str(path)}]
    for dataset in (cells, cells[::-1]):
        pipeline = og.Pipeline(fn.decoders.image(fn.readers.dataset(dataset)), batch_size=4)
        assert column(pipeline) == [[[[1, 2, 3]] * 2]] * 4


def test_outputs_are_nested_as_rows_are():
    dataset = [(i, {"a": [np.ones(1), i + 10], "b.c": i + 20}) for i in range(3)]
    first, rest = fn.readers.dataset(dataset)
    pipeline = og.Pipeline([first, rest["a"][1], rest["b.c"]], batch_size=3)
    assert [x.numpy().tolist() for x in pipeline.run()] == [[0, 1, 2], [10, 11, 12], [20, 21, 22]]
    assert column(rows(dataset, fields=["1.a.1", 0])) == [10, 11, 12]
    assert column(rows([{"b.c": 4, "other": None}], fields="b.c")) == [4]
    assert column(rows(TensorDataset(torch.zeros(4), torch.arange(4))), 1) == [0, 1, 2, 3]


def test_shards_shuffle_as_files_do_and_resume():
    files = fn.readers.file(files=["x"] * 23, random_shuffle=True, num_shards=2, shard_id=1)
    arguments = {"random_shuffle": True, "num_shards": 2}
    shards = [column(rows(range(23), shard_id=i, **arguments)) for i in (0, 1)]
    assert sorted(shards[0] + shards[1]) == list(range(23)) != shards[0] + shards[1]
    assert files[0]._call.operator._order(rows([1])._step).indices.tolist() == shards[1]
    pipeline, resumed = (rows(range(23), **arguments) for _ in range(2))
    pipeline.run()
    resumed.load_state_dict(pipeline.state_dict())
    assert column(resumed) == shards[0][3:]
    with pytest.raises(ValueError, match="rows=23"):
        rows(range(22), **arguments).load_state_dict(pipeline.state_dict())


class Batched(Calling):
    def __getitems__(self, indices):
        return [self.row(index) for index in indices]


@pytest.mark.parametrize("kind", [Calling, Batched])
@pytest.mark.parametrize("error", [KeyError, IndexError, OSError])
def test_an_exception_keeps_its_type_and_gains_the_index(kind, error):
    def row(index):
        if index == 4:
            raise error("mine")
        return index

    pipeline = rows(kind(row))
    pipeline.run()
    with pytest.raises(error, match="mine") as raised:
        pipeline.run()
    assert raised.type is error
    assert raised.value.__notes__ == ["in readers.dataset, at index 4"]
    assert pipeline.run()[0].numpy().tolist() == [6]


def test_an_image_that_fails_to_load_gains_the_index():
    Image.effect_noise((64, 64), 50).save(file := io.BytesIO(), "PNG")
    dataset = Calling(lambda i: Image.open(io.BytesIO(file.getvalue()[: 999 if i == 2 else None])))
    with pytest.raises(OSError, match="at index 2"):
        rows(dataset).run()


@pytest.mark.parametrize("kind", [Calling, Batched])
def test_broken_rows_can_be_skipped(kind):
    def row(index):
        if index in (0, 4):
            raise BadFileError(f"{index}.png", "it is damaged")
        return index

    pipeline = rows(kind(row), on_error="skip")
    assert column(pipeline) == [1, 2, 3, 5, 6]
    assert pipeline.skipped == ("0.png", "4.png")


def test_rows_are_fetched_together_if_the_dataset_can():
    calls = []

    class Counting(Calling):
        def __getitems__(self, indices):
            calls.append(indices)
            return indices

    class Collating(Calling):
        def __getitems__(self, indices):
            return torch.zeros(len(indices))

    assert column(rows(Counting(int), threads=1)) == list(range(7))
    assert calls == [[0, 1, 2], [3, 4, 5], [6]]
    assert column(rows(Collating(int))) == list(range(7))
    assert column(rows(Subset(range(9), [8, 2, 4, 6]))) == [8, 2, 4, 6]


def test_io_threads_read_at_once():
    together = threading.Barrier(6, timeout=20)
    dataset = Calling(lambda i: i and together.wait() * 0 + i)
    assert column(rows(dataset, io_threads=6, threads=1, batch_sampler=[range(1, 7)])) == [
        *range(1, 7)
    ]


def test_one_io_thread_reads_in_order():
    seen = []
    assert (
        len(column(rows(Calling(lambda i: seen.append(i) or i, 60), io_threads=1, threads=4))) == 60
    )
    assert seen == [0, *range(60)]


@pytest.mark.parametrize(
    ("dataset", "arguments", "message"),
    [
        (iter([1]), {}, "must have a length"),
        (ChainDataset([]), {}, "external_source"),
        ({"train": [1]}, {}, "keys such as 'train'"),
        ([], {}, "is empty"),
        ([{}], {}, "has no field"),
        ([{"a": 1}], {"fields": ["b"]}, r"no field 'b'; dataset\[0\] has the fields \['a'\]"),
        ([{"a": 1}], {"fields": []}, "fields is empty"),
        ([{"a": 1}], {"fields": 0.5}, "keys or positions"),
        ([1], {"io_threads": 0}, "io_threads must be"),
        ([{"a": None}], {}, r"dataset\[0\]\['a'\] is a NoneType"),
        ([{"a": 1}, {"b": 1}], {}, r"no dataset\[1\]\['a'\]"),
        ([(1, 2), (1, 2, 3)], {}, r"dataset\[1\] is not a tuple or list of 2"),
        ([1, 2.5], {}, r"dataset\[1\] is float64, but dataset\[0\] is int64"),
        ([1, 2**63], {}, r"dataset\[1\]"),
        ([1, 2**70], {}, r"dataset\[1\]"),
        ([np.uint8(1), 256], {}, "is int64, but"),
        ([np.zeros(1, "f4"), np.zeros(1)], {}, "is float64, but"),
        ([np.zeros(1), np.ma.masked_all(1)], {}, r"dataset\[1\]"),
        ([[1], 1], {}, "of 0 axes"),
        ([[[1], [1, 2]]], {}, "makes no array"),
        (["a", b"a"], {}, "is a bytes, but .* is text"),
        ([b"a", "a"], {}, "is a str, but .* is not text"),
    ],
)
def test_wrong_datasets(dataset, arguments, message):
    with pytest.raises(og.OgiveError, match=r"readers\.dataset: .*" + message):
        rows(dataset, **arguments).run()


CAPTIONS = [{"text": text, "ids": [1, 2], "raw": b"ab"} for text in ("été", "", "猫\0")]


def test_a_pipeline_may_return_a_dict():
    pipeline = rows(CAPTIONS)
    assert list(pipeline.run()) == ["text", "ids", "raw"]
    assert [bytes(batch["text"][0]) for batch in pipeline] == ["été".encode()]
    (item,) = Loader(pipeline)
    assert item["text"] == ["été", "", "猫\0"]
    assert (item["ids"].tolist(), item["raw"].tolist()) == ([[1, 2]] * 3, [[97, 98]] * 3)
    streamed = og.Pipeline({"x": fn.external_source([1, 2], batch=False)}, batch_size=2)
    assert og.summarize(streamed).mean == 1.5


@pytest.mark.parametrize("ragged", ["b", ["b"], 1, [-1]])
def test_names_and_ragged_outputs(ragged):
    pipeline = rows(CAPTIONS, fields=["raw", "ids"])
    (item,) = Loader(pipeline, names=["a", "b"], ragged=ragged)
    assert item["a"].shape == (3, 2)
    assert isinstance(item["b"], list)
    assert [x.tolist() for x in item["b"]] == [[1, 2]] * 3


def test_numpys_strings_are_text():
    assert list(Loader(rows(np.array(["12", "3"])))) == [(["12", "3"],)]


def test_what_is_computed_from_text_is_numbers():
    text = fn.readers.dataset(["ab"])
    ((same, codes),) = Loader(og.Pipeline([text, text + 1], batch_size=1))
    assert (same, codes.tolist()) == (["ab"], [[98, 99]])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"names": ["a", "b"]}, "3 different keys"),
        ({"names": ["a", "a", "b"]}, "3 different keys"),
        ({"names": [1, 2, 3]}, "must be strings"),
        ({"ragged": ["idz"]}, "'idz', which is not one of"),
        ({"ragged": [3]}, "a position below 3"),
    ],
)
def test_wrong_loaders(arguments, message):
    with pytest.raises(og.OgiveError, match="Loader: .*" + message):
        Loader(rows(CAPTIONS), **arguments)


def test_nested_outputs_are_refused_with_a_remedy():
    row = fn.readers.dataset([{"views": (1, 2), "label": 3}])
    with pytest.raises(og.OgiveError, match="itself a tuple; return its entries side by side"):
        og.Pipeline(row, batch_size=1)
