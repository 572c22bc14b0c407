"""The reader's endless stream, and the epochs that the torch iterators cut from it."""

import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from ogive.compat.dali import Pipeline, fn, ops, pipeline_def, types
from ogive.compat.dali.plugin.pytorch import (
    DALIClassificationIterator,
    DALIGenericIterator,
    LastBatchPolicy,
)

RECORDED = Path(__file__).parents[1] / "data" / "dali"
CASES = json.loads((RECORDED / "cases.json").read_text())["cases"]
FILL, DROP, PARTIAL = LastBatchPolicy


@pytest.fixture
def _torch():
    pytest.importorskip("torch")


@pytest.fixture(scope="module")
def digits(tmp_path_factory):
    """Return a function that makes pipelines of ten files, each of which holds its number."""
    root = tmp_path_factory.mktemp("digits")
    (root / "a").mkdir()
    for i in range(10):
        (root / "a" / f"{i}.jpg").write_bytes(bytes([i]))

    @pipeline_def(num_threads=1, device_id=None)
    def make(**arguments):
        return fn.readers.file(file_root=root, name="Reader", **arguments)[0]

    return make


def text(values):
    return "".join(map(str, values.flatten().tolist()))


def stream(pipe, runs):
    return "".join(text(pipe.run()[0].as_array()) for _ in range(runs))


@pytest.mark.parametrize(
    "case", [x for x in CASES if x["op"] == "readers.file"], ids=lambda case: case["id"]
)
def test_recorded_reads(case, tmp_path):
    arguments = dict(case["kwargs"])
    tree, size, runs = map(arguments.pop, ("tree", "batch_size", "iterations"))
    root = tmp_path / "root"
    for name in tree:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(name)
    if "file_list" in arguments:
        (tmp_path / "list").write_text("\n".join(arguments["file_list"]))
        arguments["file_list"] = str(tmp_path / "list")
    with Pipeline(size, 1, None) as pipe:
        pipe.set_outputs(*ops.FileReader(file_root=str(root), **arguments)())
    if case["error"]:
        with pytest.raises(RuntimeError, match=r"shard_id|No files found"):
            pipe.build()
        return
    outputs = [pipe.run() for _ in range(runs)]
    read = [tree.index(files.at(i).tobytes().decode()) for files, _ in outputs for i in range(size)]
    with np.load(RECORDED / "readers.file.npz") as recorded:
        assert read == recorded[f"{case['id']}/out"].ravel().tolist()
        labels = np.ravel([labels.as_array() for _, labels in outputs])
        np.testing.assert_array_equal(labels, recorded[f"{case['id']}/out1"].ravel())


def test_padding_moves_on_to_the_next_shard(digits):
    pipe = digits(batch_size=3, num_shards=3, shard_id=1, pad_last_batch=True)
    assert stream(pipe, 6) == "345555678999012222"
    assert (pipe.epoch_size(), pipe.epoch_size("Reader")) == ({"Reader": 12}, 12)
    with pytest.raises(RuntimeError, match="Other"):
        pipe.epoch_size("Other")


@pytest.mark.parametrize(
    "shuffle",
    [
        {"random_shuffle": True},
        {"random_shuffle": True, "stick_to_shard": True},
        {"shuffle_after_epoch": True},
    ],
)
def test_ranks_with_different_seeds_share_out_every_epoch(digits, shuffle):
    ranks = [digits(batch_size=5, seed=k, shard_id=k, num_shards=2, **shuffle) for k in range(2)]
    epochs = [[stream(pipe, 1) for pipe in ranks] for _ in range(6)]
    assert all(sorted(a + b) == list("0123456789") for a, b in epochs)
    assert len({a for a, _ in epochs}) > 2
    shards = {frozenset(a) for a, _ in epochs}
    if "random_shuffle" in shuffle:
        assert len(shards) == (1 if "stick_to_shard" in shuffle else 2)
        assert frozenset("01234") not in shards  # The classes are mixed among the ranks.
    else:
        assert len(shards) > 2


def test_shuffles_follow_their_seeds(digits):
    def order(**options):
        return stream(digits(batch_size=4, **options), 5)

    assert order(random_shuffle=True, seed=1) == order(random_shuffle=True, seed=1)
    assert order(random_shuffle=True, seed=1) != order(random_shuffle=True, seed=2)
    assert order(shuffle_after_epoch=True) != order(
        shuffle_after_epoch=True, shuffle_after_epoch_seed=4
    )
    with pytest.raises(RuntimeError, match="excludes"):
        order(shuffle_after_epoch=True, random_shuffle=True)


def test_reset_does_not_rewind_a_reader(tmp_path):
    (tmp_path / "x").write_bytes(b"x")
    _, labels = fn.readers.file(files=[str(tmp_path / "x")] * 9)
    pipe = Pipeline(2, 1, None)
    pipe.set_outputs(labels, fn.external_source([np.zeros(2)] * 2, cycle="raise"))
    assert stream(pipe, 2) == "0123"
    with pytest.raises(StopIteration):
        pipe.run()
    pipe.reset()
    assert stream(pipe, 2) == "4567"


def loops(iterator, count):
    return " ".join("|".join(text(x[0]["x"]) for x in iterator) for _ in range(count))


SHARD = {"num_shards": 3, "shard_id": 2}
PADDED = {"pad_last_batch": True}


@pytest.mark.usefixtures("_torch")
@pytest.mark.parametrize("auto_reset", [False, True])
@pytest.mark.parametrize(
    ("policy", "reader", "expected"),
    [
        (FILL, {}, "012|345|678|901 234|567|890 123|456|789 012|345|678|901"),
        (FILL, SHARD, "678|901 234 567 890"),
        (FILL, SHARD | {"stick_to_shard": True}, "678|967 896 789 678|967"),
        (FILL, SHARD | PADDED, "678|999 012|222 345|555"),
        (DROP, {}, "012|345|678 234|567|890"),
        (DROP, PADDED, "012|345|678 012|345|678"),
        (DROP, SHARD | PADDED, "678 012 345"),
        (PARTIAL, {}, "012|345|678|9 234|567|890|1"),
        (PARTIAL, SHARD | PADDED, "678|9 012| 345| 678|9"),
    ],
)
def test_epochs_by_reader(digits, policy, reader, expected, auto_reset):
    iterator = DALIGenericIterator(
        digits(batch_size=3, **reader),
        ["x"],
        reader_name="Reader",
        last_batch_policy=policy,
        auto_reset=auto_reset,
    )
    for epoch in expected.split():
        iter(iterator)
        assert len(iterator) == epoch.count("|") + 1
        assert loops(iterator, 1) == epoch


@pytest.mark.usefixtures("_torch")
@pytest.mark.parametrize(
    ("policy", "padded", "expected"),
    [
        (FILL, False, "0123|4567|8901 2345|6789 0123|4567|8901"),
        (FILL, True, "0123|4567|8999 0123|4567|8999"),
        (DROP, False, "0123|4567 2345|6789"),
        (PARTIAL, True, "0123|4567|89 0123|4567|89"),
    ],
)
def test_epochs_by_size(digits, policy, padded, expected):
    pipe = digits(batch_size=4, pad_last_batch=padded)
    iterator = DALIGenericIterator(
        [pipe], ["x"], 10, last_batch_policy=policy, last_batch_padded=padded
    )
    assert len(iterator) == expected.split()[0].count("|") + 1
    assert loops(iterator, len(expected.split())) == expected


@pytest.mark.usefixtures("_torch")
@pytest.mark.parametrize("size", [-1, 4])
@pytest.mark.parametrize("depth", [1, 2])
def test_epochs_of_a_source(size, depth):
    pipe = Pipeline(2, 1, None, prefetch_queue_depth=depth)
    pipe.set_outputs(fn.external_source(list(np.arange(4)), batch=False, cycle="raise"))
    assert loops(DALIGenericIterator(pipe, ["x"], size), 3) == "01|23 01|23 01|23"


@pytest.mark.usefixtures("_torch")
def test_several_pipelines_and_resets(digits):
    pipes = [digits(batch_size=2, num_shards=2, shard_id=k, **PADDED) for k in range(2)]
    iterator = DALIGenericIterator(pipes, ["x"], reader_name="Reader", fill_last_batch=False)
    assert [text(x["x"]) for x in next(iterator)] == ["01", "56"]
    with pytest.warns(UserWarning, match="no effect"):
        iterator.reset()
    assert [[text(x["x"]) for x in step] for step in iterator] == [["23", "78"], ["4", "9"]]
    assert next(iterator, None) is None
    iterator.reset()
    assert [text(x["x"]) for x in iterator.next()] == ["56", "01"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"size": 5, "reader_name": "Reader"}, "not both"),
        ({"size": 0}, "size"),
        ({"reader_name": "Other"}, "Other"),
        ({"size": 3, "last_batch_policy": DROP}, "leaves none"),
        ({"last_batch_policy": "drop"}, "LastBatchPolicy"),
    ],
)
def test_bad_iterators(digits, arguments, message):
    with pytest.raises(RuntimeError, match=message):
        DALIGenericIterator(digits(batch_size=4), ["x"], **arguments)


@pytest.fixture
def pictures(tmp_path):
    """Two classes of images, whose red is the row and whose green is the column."""
    for i in range(6):
        (tmp_path / "ab"[i % 2]).mkdir(exist_ok=True)
        rows, columns = np.indices((20 + i, 30 - i), np.uint8)
        Image.fromarray(np.dstack([rows, columns, rows])).save(tmp_path / "ab"[i % 2] / f"{i}.png")
    return tmp_path


def test_decoders_that_crop(pictures):
    files, _ = fn.readers.file(file_root=pictures)
    pipe = Pipeline(6, 2, None, 0)
    pipe.set_outputs(
        fn.decoders.image(files),
        fn.decoders.image_random_crop(files, random_area=[0.2, 0.5], random_aspect_ratio=[1, 2]),
        ops.ImageDecoderCrop(crop=(4, 5), crop_pos_x=0, crop_pos_y=0, output_type=types.BGR)(files),
        fn.decoders.image_slice(files, [1, 2], [3, 4]),
    )
    corners = set()
    for outputs in zip(*pipe.run(), strict=True):
        whole, random, crop, piece = map(np.array, outputs)
        (y, x, _), (height, width, _) = random[0, 0], random.shape
        np.testing.assert_array_equal(random, whole[y : y + height, x : x + width])
        assert 0.15 < random.size / whole.size < 0.55
        assert 1 <= width / height <= 2
        corners.add((y, x))
        np.testing.assert_array_equal(crop, whole[:4, :5, ::-1])
        np.testing.assert_array_equal(piece, whole[2:6, 1:4])
    assert len(corners) > 2


@pytest.mark.usefixtures("_torch")
def test_the_usual_training_program(pictures, monkeypatch):
    monkeypatch.setattr("torch.cuda.is_available", lambda: False)

    @pipeline_def
    def training():
        files, labels = fn.readers.file(
            file_root=str(pictures), random_shuffle=True, pad_last_batch=True, name="Reader"
        )
        images = fn.decoders.image_random_crop(
            files,
            device="mixed",
            output_type=types.RGB,
            device_memory_padding=1 << 20,
            preallocate_width_hint=0,
            num_attempts=100,
        )
        images = fn.resize(
            images, device="gpu", resize_x=8, resize_y=8, interp_type=types.INTERP_TRIANGULAR
        )
        images = fn.crop_mirror_normalize(
            images.gpu(),
            dtype=types.FLOAT,
            output_layout="CHW",
            crop=(8, 8),
            mean=[10.0] * 3,
            std=[5.0] * 3,
            mirror=fn.random.coin_flip(probability=0.5),
        )
        return images, labels.gpu()

    pipe = training(batch_size=4, num_threads=2, device_id=0, seed=12)
    with pytest.warns(UserWarning, match="on the CPU"):
        loader = DALIClassificationIterator(
            pipe, reader_name="Reader", last_batch_policy=PARTIAL, auto_reset=True
        )
    for _ in range(2):
        steps = [step[0] for step in loader]
        assert [x["data"].shape for x in steps] == [(4, 3, 8, 8), (2, 3, 8, 8)]
        assert sorted("".join(text(x["label"]) for x in steps)) == list("000111")
