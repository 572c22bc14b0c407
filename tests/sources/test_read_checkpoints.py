"""safetensors, whole and sharded, as the safetensors package writes them."""

import json

import ml_dtypes
import numpy as np
import pytest
from file_checks import LFS_POINTER, assembled, noise, refused, same, sample_of, written
from safetensors.numpy import save, save_file

import ogive as og
from ogive.core.errors import BadFileError, DataError
from ogive.sources.dataset import catalog_of

ONES = np.ones(2, "f4")


def sharded(folder, index="model.safetensors.index.json", stem="model"):
    folder.mkdir(exist_ok=True)
    homes = {name: f"{stem}-0000{i}-of-00002.safetensors" for i, name in enumerate("ab", 1)}
    for name, shard in homes.items():
        save_file({name: ONES}, folder / shard)
    if index:
        (folder / index).write_text(json.dumps({"metadata": {}, "weight_map": homes}))


def forged(tensors, nbytes):
    text = json.dumps(tensors).encode()
    return len(text).to_bytes(8, "little") + text + bytes(nbytes)


def entry(shape, begin, end, dtype="F32"):
    return {"dtype": dtype, "shape": shape, "data_offsets": [begin, end]}


def test_every_numpy_dtype(tmp_path):
    codes = ["bool", "u1", "u2", "u4", "u8", "i1", "i2", "i4", "i8", "f2", "f4", "f8"]
    tensors = {code: noise((3, 5), code) for code in codes}
    tensors |= {"scalar": np.array(2.5), "empty": np.zeros((0, 3), "f4")}
    save_file(tensors, tmp_path / "m.safetensors", metadata={"format": "np"})
    dataset = og.open(tmp_path, select="*")
    assert dataset.names == tuple(sorted(tensors))
    for name, values in dataset.items():
        same(values, tensors[name])
    same(assembled(sample_of(tmp_path, select="f2"), 8), tensors["f2"])


@pytest.mark.parametrize("name", ["bfloat16", "float8_e4m3fn", "float8_e5m2"])
def test_every_value_of_the_narrow_floats(tmp_path, name):
    torch = pytest.importorskip("torch")
    from safetensors.torch import save_file

    size = np.dtype(getattr(ml_dtypes, name)).itemsize
    bits = np.arange(1 << 8 * size).astype(f"u{size}")
    tensor = torch.from_numpy(bits).view(getattr(torch, name))
    save_file({"w": tensor, "scalar": tensor[60].clone()}, tmp_path / "m.safetensors")
    scalar, values = og.open(tmp_path, unit=True)
    same(values, tensor.float().numpy())
    same(scalar, values[60])
    sample = sample_of(tmp_path, select="w")
    assert sample.dtype.name == name
    assert sample.load().full_scale is None
    same(assembled(sample, 4096), bits)


def test_integer_buffers_are_left_out_unless_selected(tmp_path, caplog):
    path = tmp_path / "m.safetensors"
    save_file({"w": ONES, "bn.count": np.array(7), "mask": np.array([True])}, path)
    assert og.open(path).names == ("w",)
    assert caplog.messages == ["left out 2 integer buffers (bn.count, mask); select reads them"]
    assert og.open(path, select="bn.*").names == ("bn.count",)
    with pytest.raises(DataError, match=r"only integers.*select"):
        og.open(path, exclude="w")


def test_an_unknown_dtype_is_left_out_unless_selected(tmp_path, caplog):
    data = forged({"w": entry([1], 0, 4), "q": entry([8], 4, 8, "F4")}, 8)
    path = written(tmp_path / "m.safetensors", data)
    assert og.open(path).names == ("w",)
    assert "(q)" in caplog.text
    with pytest.raises(TypeError, match="'q' holds F4"):
        og.open(path, select="q")


@pytest.mark.parametrize(
    ("data", "reason"),
    [
        (save({"w": ONES})[:-1], "truncated"),
        (save({"w": ONES})[:20], "truncated"),
        (save({"w": ONES}) + b"x", "no tensor"),
        (save({"w": ONES}).replace(b'"shape"', b"'shape'"), "damaged"),
        (forged({"w": entry([10**12], 0, 4 * 10**12)}, 4), "claims"),
        (forged({"w": entry([10**12], 0, 4)}, 4), "takes"),
        (forged({"w": entry([-1, -1], 0, 4)}, 4), "impossible shape"),
        (forged({"a": entry([1], 0, 4), "b": entry([1], 0, 4)}, 4), "overlap"),
        (forged({"w": {"dtype": "F32"}}, 0), "no valid"),
        (b"\xff" * 8 + b"{}", "not a safetensors file"),
        (LFS_POINTER, "Git LFS pointer"),
    ],
    ids=range(11),
)
def test_a_bad_file(tmp_path, data, reason):
    refused(written(tmp_path / "m.safetensors", data), reason)


@pytest.mark.parametrize("source", ["", "model.safetensors.index.json", "*", "*.safetensors"])
def test_shards_are_one_checkpoint(tmp_path, caplog, source):
    sharded(tmp_path)
    dataset = og.open(tmp_path / source)
    assert dataset.names == ("a", "b")
    same(dataset[1], ONES)
    assert not caplog.messages


@pytest.mark.parametrize("index", ["model.safetensors.index.json", None])
def test_a_missing_shard(tmp_path, index):
    sharded(tmp_path, index)
    (tmp_path / "model-00002-of-00002.safetensors").unlink()
    with pytest.raises(BadFileError, match=r"-of-00002\.safetensors: .*shard"):
        og.open(tmp_path)
    assert len(catalog_of(og.open(tmp_path, on_error="skip")).skipped) == 1
    assert og.open(tmp_path / "model-00001-of-00002.safetensors").names == ("a",)


def test_the_index_says_which_shard_holds_what(tmp_path):
    sharded(tmp_path)
    second = tmp_path / "model-00002-of-00002.safetensors"
    save_file({"a": ONES, "b": ONES}, second)
    assert og.open(tmp_path).names == ("a", "b")
    save_file({"c": ONES}, second)
    with pytest.raises(BadFileError, match="lacks b"):
        og.open(tmp_path)


@pytest.mark.parametrize(
    ("data", "reason"),
    [
        (b"{}", "weight_map"),
        (b'{"weight_map": {"a": "../m.safetensors"}}', "outside"),
        (b'{"weight_map": {"a"', "damaged"),
        (LFS_POINTER, "LFS"),
    ],
    ids=range(4),
)
def test_a_bad_index(tmp_path, data, reason):
    refused(written(tmp_path / "m.safetensors.index.json", data), reason)


@pytest.mark.parametrize("index", ["model.safetensors.index.json", None])
@pytest.mark.parametrize("copy", ["consolidated", "model.fp16", "model"])
def test_a_copy_beside_shards_is_not_counted_silently(tmp_path, caplog, index, copy):
    sharded(tmp_path, index)
    save_file({"renamed": ONES}, tmp_path / f"{copy}.safetensors")
    assert og.open(tmp_path).names == ("a", "b")
    assert f"left out {copy}.safetensors" in caplog.text
    assert len(og.open(tmp_path / "*.safetensors")) == 3
    assert "all counted" in caplog.text


def test_a_variant_in_another_precision_is_left_out(tmp_path, caplog):
    sharded(tmp_path / "text")
    sharded(tmp_path / "text", "model.safetensors.index.fp16.json", "model.fp16")
    save_file({"w": ONES}, tmp_path / "model.safetensors")
    save_file({"w": ONES.astype("f2")}, tmp_path / "model.fp16.safetensors")
    index = "text/model.safetensors.index.json"
    assert og.open(tmp_path).names == ("model.safetensors:w", f"{index}:a", f"{index}:b")
    assert len(caplog.messages) == 2


def test_neighbours_that_repeat_a_name_are_noted(tmp_path, caplog):
    for epoch in "12":
        save_file({"w": ONES}, tmp_path / f"{epoch}.safetensors")
    assert og.open(tmp_path).names == ("1.safetensors:w", "2.safetensors:w")
    assert "both hold 'w'" in caplog.text


def test_shards_reached_by_two_routes_count_once(tmp_path):
    sharded(tmp_path / "model")
    (tmp_path / "link").symlink_to("model")
    sources = [tmp_path / "link/model.safetensors.index.json", tmp_path / "model"]
    assert og.open(sources).names == ("a", "b")
