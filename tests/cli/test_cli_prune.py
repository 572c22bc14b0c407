"""`ogive prune`, against `ogive.torch.prune`, which is tested against a sort."""

import json
import os
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file, save_file, save_model

from ogive.measure.pruning import stored
from ogive.torch import prune

SHARDS = "model-00001-of-00002.safetensors", "model-00002-of-00002.safetensors"
INDEX = "model.safetensors.index.json"


def tensors():
    torch.manual_seed(0)
    dtypes = {"z": torch.float32, "[bold]": torch.bfloat16, "m": torch.float8_e4m3fn}
    found = {f"{x}.weight": (torch.randn(9, 31) * 2).round().to(to) for x, to in dtypes.items()}
    table = torch.randn(9, 31)
    return found | {
        "wte.weight": table,
        "lm_head.weight": table.clone(),
        "z.bias": torch.randn(9),
        "attn.bias": torch.ones(4, 4).tril(),
        "steps": torch.tensor(7),
    }


def files(folder="."):
    return {str(x): x.read_bytes() for x in Path(folder).rglob("*") if x.is_file()}


def same(a, b):
    return a.keys() == b.keys() and all(torch.equal(a[x].double(), b[x].double()) for x in a)


@pytest.fixture(autouse=True)
def _checkpoints(_in_an_empty_folder, monkeypatch):
    monkeypatch.setattr(stored, "PIECE_BYTES", 256)
    every = tensors()
    save_file(every, "one.safetensors", {"format": "pt", "remark": "é"})
    os.makedirs("sharded/pooling")
    homes = {name: SHARDS[i % 2] for i, name in enumerate(every)}
    for shard in SHARDS:
        save_file({x: every[x] for x in every if homes[x] == shard}, f"sharded/{shard}")
    Path("sharded", INDEX).write_text(json.dumps({"metadata": {"a": 1}, "weight_map": homes}))
    for name in "config.json", "pooling/config.json", "pytorch_model.bin", ".gitattributes":
        Path("sharded", name).write_text(name)


@pytest.mark.parametrize("amount", [0, 0.1, 0.55, 1])
@pytest.mark.parametrize("select", [None, "*weight"])
def test_a_file_changes_only_in_what_is_removed(ogive, amount, select):
    before, flags = files(), ["--select", select] * bool(select)
    ran = ogive("prune", "one.safetensors", "--amount", amount, "-o", "out.safetensors", *flags)
    assert (ran.status, ran.err) == (0, "")
    wanted = tensors()
    prune(wanted, amount, select=select)
    assert same(load_file("out.safetensors"), wanted)
    after = files()
    old, new = before["one.safetensors"], after.pop("out.safetensors")
    assert all(b in (a, 0) for a, b in zip(old, new, strict=True))
    assert after == before


@pytest.mark.parametrize(("pattern", "axis"), [("1:3", 0), ("5:9", 0), ("20:31", 1)])
def test_a_pattern_in_a_file_and_in_shards(ogive, pattern, axis):
    before, flags = files(), ["--pattern", pattern, "--input-axis", axis]
    ran = ogive("prune", "one.safetensors", "-o", "out.safetensors", *flags)
    assert (ran.status, ran.err) == (0, "")
    wanted = tensors()
    masks = prune(wanted, pattern=pattern, input_axis=axis)
    assert same(load_file("out.safetensors"), wanted)
    old, new = before["one.safetensors"], files()["out.safetensors"]
    assert all(b in (a, 0) for a, b in zip(old, new, strict=True))
    assert [line.split() for line in ran.out.splitlines()[2:5]] == [
        [x, str(axis), "279", str(int((~mask).sum())), f"{(wanted[x] == 0).double().mean():.2%}"]
        for x, mask in masks.items()
    ]
    assert ogive("prune", "sharded", "-o", "out", *flags).status == 0
    assert same(load_file(f"out/{SHARDS[0]}") | load_file(f"out/{SHARDS[1]}"), wanted)


def test_a_pattern_prunes_a_table_and_its_copy_alike(ogive):
    flags = "--pattern", "1:3", "--input-axis", 0, "--select", "wte.*"
    assert ogive("prune", "one.safetensors", "-o", "out.safetensors", *flags).status == 0
    prune(wanted := tensors(), pattern="1:3", input_axis=0, select="wte.*")
    assert same(load_file("out.safetensors"), wanted)
    assert wanted["lm_head.weight"].count_nonzero() == 279 // 3


def test_an_axis_in_doubt_is_refused_with_the_flags_that_settle_it(ogive):
    weights = {f"h.{i}.c_proj.weight": torch.randn(8, 8) for i in range(2)}
    weights |= {"fc.weight": torch.randn(4, 8), "fc.bias": torch.randn(4)}
    save_file(weights, "gpt.safetensors")
    command = "prune", "gpt.safetensors", "--pattern", "2:4", "-o", "out.safetensors"
    ran = ogive(*command)
    assert (ran.status, os.path.exists("out.safetensors")) == (2, False)
    assert ran.err.endswith("give it, as in --input-axis 'h.*.c_proj.weight=0'\n")
    assert ogive(*command, *shlex.split(ran.err.partition("as in ")[2])).err == ""
    prune(weights, pattern="2:4", input_axis={"*": 1, "h.*": 0})
    assert same(load_file("out.safetensors"), weights)


def test_it_needs_no_torch():
    program = "import sys, ogive.cli.app as a; print(a.run(sys.argv[1:]), 'torch' in sys.modules)"
    call = [sys.executable, "-c", program, "prune", "sharded", "--amount", "0.5", "-o", "out"]
    assert subprocess.check_output(call, text=True).endswith("\n0 False\n")


def test_a_dry_run_prints_each_tensors_sparsity(ogive):
    before = files()
    ran = ogive("prune", "one.safetensors", "--amount", 0.1, "--dry-run", "--exclude", "m.*")
    zeros = [int((tensors()[name] == 0).sum()) for name in ("[bold].weight", "z.weight")]
    first = min(zeros[0], 56)
    assert [line.split() for line in ran.out.splitlines()[2:5]] == [
        ["[bold].weight", "279", str(first), f"{zeros[0] / 279:.2%}"],
        ["z.weight", "279", str(56 - first), f"{zeros[1] / 279:.2%}"],
        ["total", "558", "56", f"{sum(zeros) / 558:.2%}"],
    ]
    assert ran.out.endswith("embeddings left whole: lm_head.weight, wte.weight\n")
    assert files() == before


@pytest.mark.parametrize("flags", [[], ["--select", "wte.*"], ["--include", "*.bias"]])
def test_the_whole_checkpoints_sparsity_counts_every_zero(ogive, flags):
    others = {"signed": torch.tensor([0.0, -0.0, 1]), "ids": torch.tensor([0, -128, 2]).char()}
    save_file(tensors() | others | {"flags": torch.tensor([True, False])}, "more.safetensors")
    ran = ogive("prune", "more.safetensors", "--amount", 0.55, "-o", "out.safetensors", *flags)
    values = torch.cat([x.double().ravel() for x in load_file("out.safetensors").values()])
    [row] = [line.split() for line in ran.out.splitlines() if line.startswith("whole checkpoint")]
    assert (row[2], row[4]) == (f"{len(values):,}", f"{(values == 0).double().mean():.2%}")


def test_fused_experts_are_named_with_flags_that_prune_them(ogive):
    shapes = {"q.weight": (8, 8), "experts.up": (4, 8, 8), "[it's] down": (4, 8, 4)}
    weights = {f"{i}.{x}": torch.randn(shape) for i in range(3) for x, shape in shapes.items()}
    kept = {"wte.weight": (9, 8), "norm.weight": (8,), "0.experts.up_bias": (4, 8)}
    kept = {name: torch.randn(shape) for name, shape in kept.items()}
    save_file(weights | kept, "moe.safetensors")
    command = "prune", "moe.safetensors", "--amount", 0.5, "-o", "out.safetensors"
    ran = ogive(*command)
    assert ran.err.startswith("note: left 6 tensors whole (0.experts.up, 1.experts.up, 2.exp")
    assert "6.59% of all 1,456 values are removed" in ran.err
    flags = shlex.split(ran.err.partition(", add ")[2])
    assert (len(flags), ogive(*command, *flags).err) == (4, "")
    prune(weights, 0.5, select="*")
    assert same(load_file("out.safetensors"), weights | kept)


@pytest.mark.parametrize("source", ["sharded", f"sharded/{INDEX}"])
def test_shards_share_one_threshold(ogive, source):
    ran = ogive("prune", source, "--amount", 0.55, "-o", "out")
    assert ran.status == 0
    wanted = tensors()
    prune(wanted, 0.55)
    assert same(load_file(f"out/{SHARDS[0]}") | load_file(f"out/{SHARDS[1]}"), wanted)
    copied = [INDEX, "config.json", "pooling/config.json"] if source == "sharded" else [INDEX]
    assert set(files("out")) == {f"out/{name}" for name in (*SHARDS, *copied)}
    assert all(files()[f"out/{name}"] == files()[f"sharded/{name}"] for name in copied)
    assert ("did not copy pytorch_model.bin" in ran.err) == (source == "sharded")


def test_a_head_that_save_model_kept_in_place_of_its_embedding(ogive):
    layers = {"lm_head": torch.nn.Linear(3, 5), "wte": torch.nn.Embedding(5, 3)}
    model = torch.nn.ModuleDict(layers | {"fc": torch.nn.Linear(3, 3)})
    model.lm_head.weight = model.wte.weight
    save_model(model, "tied.safetensors")
    assert ogive("prune", "tied.safetensors", "--amount", 0.5, "-o", "out.safetensors").status == 0
    prune(model, 0.5)
    assert same(load_file("out.safetensors"), dict(model.named_parameters()))


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ("one.safetensors", 2, "either -o OUT"),
        ("one.safetensors --dry-run -o out", 2, "either -o OUT"),
        ("one.safetensors --dry-run --amount 90", 2, "--amount must be a share"),
        ("one.safetensors --dry-run --select x", 2, "--select 'x' matches nothing"),
        ("one.safetensors --dry-run --include x", 2, "'x' matches nothing"),
        ("one.safetensors --dry-run --exclude *", 2, "--exclude '*' leaves nothing"),
        ("one.safetensors -o ./one.safetensors", 2, "overwrite the input"),
        ("one.safetensors -o soft.safetensors", 2, "overwrite the input"),
        ("one.safetensors -o hard.safetensors", 2, "overwrite the input"),
        ("one.safetensors -o .", 2, "exists"),
        ("one.safetensors -o out.pt", 2, "-o takes a .safetensors file"),
        ("one.safetensors -o no/out.safetensors", 2, "its folder does not exist"),
        ("sharded -o no/out", 2, "cannot write no/out: its folder"),
        ("sharded -o sharded/", 2, "overwrite the input"),
        ("sharded -o linked", 2, "overwrite the input"),
        ("sharded -o linked/new", 2, "inside the input"),
        (f"sharded/{INDEX} -o linked", 2, "exists"),
        ("sharded -o out.safetensors", 2, "must name a new folder"),
        (f"sharded/{SHARDS[0]} --dry-run", 2, "one shard"),
        (". --dry-run", 2, "several checkpoints"),
        ("sharded/pytorch_model.bin --dry-run", 2, "ogive.torch.prune"),
        ("sharded/pooling --dry-run", 1, "found no checkpoint"),
        ("absent.safetensors --dry-run", 1, "does not exist"),
        ("cut.safetensors -o out", 1, "cut.safetensors: it is truncated"),
        (
            "nan.safetensors -o out",
            1,
            "b.weight holds NaN, which has no magnitude; repair it, or --",
        ),
    ],
)
def test_refusals_change_nothing(ogive, arguments, status, message):
    os.symlink("one.safetensors", "soft.safetensors")
    os.link("one.safetensors", "hard.safetensors")
    os.symlink("sharded", "linked")
    Path("cut.safetensors").write_bytes(Path("one.safetensors").read_bytes()[:-1])
    save_file({"a.weight": torch.eye(2), "b.weight": torch.eye(2) / 0}, "nan.safetensors")
    before = files()
    ran = ogive("prune", "--amount", 0.5, *arguments.split())
    assert (ran.status, ran.out) == (status, "")
    assert message in ran.err
    assert files() == before


def test_a_weight_in_two_shards_is_refused(ogive):
    save_file(tensors(), f"sharded/{SHARDS[1]}")
    ran = ogive("prune", "sharded", "--amount", 0.5, "-o", "out")
    assert ran.status == 1
    assert "several shards of sharded hold m.weight, z.weight" in ran.err


def test_a_missing_shard_is_named(ogive):
    os.remove(f"sharded/{SHARDS[1]}")
    ran = ogive("prune", "sharded", "--amount", 0.5, "-o", "out")
    assert ran.status == 1
    assert SHARDS[1] in ran.err


@pytest.mark.parametrize(("source", "output"), [("one", "old.safetensors"), ("sharded", "out")])
@pytest.mark.parametrize(
    ("fault", "status"), [(KeyboardInterrupt(), 130), (OSError(28, "No space left"), 1)]
)
def test_a_write_that_stops_leaves_nothing(ogive, monkeypatch, source, output, fault, status):
    def fail(*_):
        raise fault

    Path("old.safetensors").write_text("old")
    before = files(), sorted(os.listdir())
    monkeypatch.setattr(stored.cuts, "remove", fail)
    source += ".safetensors" * (source == "one")
    assert ogive("prune", source, "--amount", 0.5, "-o", output).status == status
    assert (files(), sorted(os.listdir())) == before
