"""Checkpoints that torch.save writes."""

import argparse
import json
import pickle
import zipfile

import numpy as np
import pytest
import torch
from file_checks import LFS_POINTER, assembled, noise, refused, same, sample_of, written

import ogive as og
from ogive.core.errors import BadFileError
from ogive.sources.dataset import catalog_of
from ogive.sources.raw import RawSample

ONES = torch.ones(2)


def saved(path, value, form="zip"):
    torch.save(value, path, _use_new_zipfile_serialization=form != "legacy")
    if form in ("stored", "deflated"):
        with zipfile.ZipFile(path) as archive:
            members = {name: archive.read(name) for name in reversed(archive.namelist())}
        with zipfile.ZipFile(path, "w", getattr(zipfile, f"ZIP_{form.upper()}")) as archive:
            for name, data in members.items():
                archive.writestr(name, data)
    return path


@pytest.mark.parametrize("form", ["zip", "legacy", "stored", "deflated"])
def test_every_kind_of_view(tmp_path, form):
    base = torch.from_numpy(noise((2, 3, 4, 5), "f4"))
    dense = {
        "plain": torch.nn.Parameter(base),
        "row": base[1],
        "last": base.contiguous(memory_format=torch.channels_last),
        "half": base.bfloat16().mT,
        "scalar": torch.tensor(2.5),
        "steps": torch.arange(5),
    }
    tensors = dense | {
        "strided": base[:, 1:, ::2],
        "wide": base[0, 0, 1].expand(3, 5),
        "negated": torch.complex(base, base).conj().imag.clone()._neg_view(),
        "empty": torch.ones(0, 3),
    }
    path = saved(tmp_path / "m.pt", tensors, form)
    dataset = pickle.loads(pickle.dumps(og.open(path, select="*")))
    assert dataset.names == tuple(tensors)
    for name, values in dataset.items():
        tensor = tensors[name].detach().resolve_neg()
        same(values, (tensor.float() if name == "half" else tensor).numpy())
    if form != "deflated":
        assert {type(x) for x in catalog_of(og.open(path, select=dense)).samples} == {RawSample}
        same(assembled(sample_of(path, select="last"), 24), base.numpy())


def test_only_the_model_of_a_training_checkpoint_counts(tmp_path, caplog):
    model = torch.nn.Sequential(torch.nn.Linear(2, 2), torch.nn.Linear(2, 2, bias=False))
    model[1].weight = model[0].weight
    optimizer = {"state": {0: {"exp_avg": ONES * 2}}, "param_groups": [{"lr": 0.1}]}
    state = {"epoch": 3, "loss": ONES[0], "optimizer": optimizer, "ema": [ONES * 3]}
    path = saved(tmp_path / "last.ckpt", state | {"state_dict": model.state_dict()})
    assert og.open(path).names == ("state_dict.0.weight", "state_dict.0.bias")
    assert "optimizer.state.0.exp_avg" in caplog.text
    assert "state_dict.1.weight, whose values are counted" in caplog.text
    assert og.summarize(og.open(path, select="*.weight")).count == 4
    assert og.open(path, select="*.1.weight").names == ("state_dict.1.weight",)
    assert og.summarize(og.open(path, select="ema.*")).mean == 3
    assert og.open(saved(path, {"G": {"w": ONES}, "opt": optimizer})).names == ("G.w",)
    assert og.open(saved(path, optimizer)).names == ("state.0.exp_avg",)


def test_lone_tensors_loops_and_what_cannot_be_measured(tmp_path, caplog):
    assert og.open(saved(tmp_path / "x.pth", ONES)).names == ("x",)
    odd = {"s": ONES.to_sparse(), "z": ONES * 1j, "m": ONES.to("meta"), "w": ONES}
    odd["loop"] = odd
    assert og.open(saved(tmp_path / "odd.pt", odd)).names == ("w",)
    assert "(s, z, m)" in caplog.text


@pytest.mark.parametrize("indexed", [True, False])
def test_shards_and_what_a_trainer_saves_beside_them(tmp_path, indexed):
    homes = {key: f"pytorch_model-0000{i}-of-00002.bin" for i, key in enumerate("ab", 1)}
    for key, shard in homes.items():
        saved(tmp_path / shard, {key: ONES})
    if indexed:
        (tmp_path / "pytorch_model.bin.index.json").write_text(json.dumps({"weight_map": homes}))
    for name in "optimizer.pt", "training_args.bin":
        saved(tmp_path / name, argparse.Namespace())
    assert og.open(tmp_path).names == ("a", "b")
    (tmp_path / homes["b"]).unlink()
    with pytest.raises(BadFileError, match="shard"):
        og.open(tmp_path)
    (tmp_path / homes["a"]).rename(tmp_path / "pytorch_model.bin")
    (tmp_path / "pytorch_model.bin.index.json").unlink(missing_ok=True)
    assert og.open(tmp_path).names == ("a",)


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (str(self.path), "w")


@pytest.mark.parametrize("form", ["zip", "legacy"])
def test_objects_are_never_unpickled(tmp_path, form, monkeypatch):
    monkeypatch.setenv("TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD", "1")
    trap = Trap(tmp_path / "sprung")
    refused(saved(tmp_path / "a.pt", {"w": ONES, "t": trap}, form), r"open.*state_dict\(\)")
    refused(saved(tmp_path / "b.pt", torch.nn.ReLU(), form), r"activation\.ReLU")
    refused(written(tmp_path / "c.pt", pickle.dumps(trap)), "plain pickle")
    assert not trap.path.exists()


@pytest.mark.parametrize("zipped", [True, False])
def test_a_newer_pickle_protocol_is_not_damage(tmp_path, zipped):
    path = tmp_path / "a.pt"
    torch.save({"w": ONES}, path, pickle_protocol=4, _use_new_zipfile_serialization=zipped)
    refused(path, "valid, but .* pickle_protocol .* weights_only=False")
    torch.save(torch.load(path, weights_only=False), path)
    assert og.summarize(path).mean == 1


def test_a_checkpoint_without_crcs(tmp_path):
    torch.serialization.set_crc32_options(False)
    try:
        path = saved(tmp_path / "a.pt", {"w": ONES})
    finally:
        torch.serialization.set_crc32_options(True)
    assert og.summarize(path).mean == 1


def test_bad_files_are_named_and_skipped(tmp_path):
    old = saved(tmp_path / "old.pt", {"w": torch.ones(999)}, "legacy").read_bytes()
    new = saved(tmp_path / "new.pt", {"w": torch.ones(999)}).read_bytes()
    bad = {
        "empty.pt": (b"", "empty"),
        "lfs.pt": (LFS_POINTER, "Git LFS"),
        "text.pth": (b"../src\n", "not a PyTorch checkpoint"),
        "half.pt": (new[:2000], "truncated"),
        "half_old.pt": (old[:2000], "truncated"),
        "head_old.pt": (old[:200], "truncated|damaged"),
    }
    for name, (data, reason) in bad.items():
        refused(written(tmp_path / name, data), reason)
    np.savez(tmp_path / "other.npz", x=[1])
    refused((tmp_path / "other.npz").rename(tmp_path / "other.pt"), "not one that torch.save")
    stats = og.summarize(og.open(tmp_path, on_error="skip"))
    assert (stats.count, len(stats.skipped)) == (1998, 7)
