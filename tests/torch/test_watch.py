"""`watch`, beside the same tensors computed by hand."""

import copy
import tracemalloc

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from torch import nn

import ogive as og
from ogive.torch import watch

MEDIAN = {"quantiles": [0.5], "method": "lower"}


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


def check(stats, x, axis=None):
    x = x.detach().numpy()
    rows = x.reshape(1, -1) if axis is None else np.moveaxis(x, axis, 0).reshape(x.shape[axis], -1)
    assert_array_equal(np.ravel(stats.count), [rows.shape[1]] * len(rows))
    assert_allclose(np.ravel(stats.std), rows.std(1, "f8"), rtol=1e-12)
    assert_array_equal(stats.quantiles.ravel(), np.sort(rows)[:, (rows.shape[1] - 1) // 2])


def convnet():
    block = nn.Sequential(nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.ReLU(inplace=True))
    return nn.Sequential(block, nn.MaxPool2d(2), nn.Flatten(), nn.Linear(16, 5))


def hooks(model):
    return sum(len(x._forward_hooks) + len(x._forward_pre_hooks) for x in model.modules())


@pytest.mark.parametrize("on", ["output", "input"])
def test_every_module_of_a_convnet(on):
    """The feature maps are (4, 4, 4), so a wrong axis would fit; the ReLU overwrites its input."""
    model, batches = convnet(), torch.randn(8, 3, 6, 6).split(4)
    with watch(model, on=on, per="C", **MEDIAN) as watched:
        for batch in batches:
            model(batch).sum().backward()
    model(batches[0])
    assert not hooks(model)
    stats, leaves = watched.compute(), ["0.0", "0.1", "0.2", "1", "2", "3"]
    assert list(stats) == ["0", *leaves]
    assert stats["0"] == stats["0.2" if on == "output" else "0.0"]
    for name in leaves:
        outputs = [model.get_submodule(name)(batch.clone()) for batch in batches]
        check(stats[name], torch.cat(outputs if on == "output" else batches), 1)
        batches = outputs


def test_tuples_give_their_first_tensor():
    lstm, x = nn.LSTM(3, 4), torch.randn(5, 2, 3)
    with (
        watch(lstm, per="C", **MEDIAN) as outputs,
        watch(lstm, on="input", per="C", **MEDIAN) as inputs,
    ):
        y, _ = lstm(input=x)
    check(outputs.compute()[""], y, -1)
    check(inputs.compute()[""], x, -1)


@pytest.mark.filterwarnings("ignore:.*nested tensors")
def test_a_transformer_with_padding_and_changing_lengths():
    layer = nn.TransformerEncoderLayer(8, 2, 16, batch_first=True)
    model = nn.ModuleList([nn.Embedding(20, 8), nn.TransformerEncoder(layer, 1)]).eval()
    kept = []
    with torch.no_grad(), watch(model, per="C", **MEDIAN) as watched:
        for length in 5, 7:
            padding = torch.arange(length) >= torch.tensor([[length], [3]])
            y = model[1](model[0](torch.randint(20, (2, length))), src_key_padding_mask=padding)
            kept.append(y[~padding])
    stats = watched.compute()
    check(stats["1.layers.0"], torch.cat(kept), -1)
    assert stats["1.layers.0.linear1"].mean.shape == (16,)
    assert "1.layers.0.self_attn.out_proj" not in stats  # Its weights are used, but it never runs.


def test_features_of_unbatched_images_and_of_indices():
    conv, table = nn.Conv2d(3, 4, 1), nn.Embedding(9, 2)
    with watch(conv, per="C", **MEDIAN) as images, watch(table, on="input", per="C") as indices:
        y = conv(torch.randn(3, 4, 4))
        table(torch.arange(6).reshape(2, 3))
    check(images.compute()[""], y, 0)
    assert indices.compute()[""].count == 6


@pytest.mark.parametrize(
    ("select", "names"),
    [
        ("0.*", ["0.0", "0.1", "0.2"]),
        ([nn.Linear, nn.GRU], ["3"]),
        (["3", nn.Conv2d, ""], ["", "0.0", "3"]),
    ],
)
def test_select(select, names):
    with watch(model := convnet(), select) as watched:
        model(torch.randn(2, 3, 6, 6))
        copy.deepcopy(model)
    assert list(watched.compute()) == names


def test_memory_and_disk_are_shared(tmp_path):
    model, x = nn.Sequential(*(nn.Identity() for _ in range(8))), torch.randn(1 << 16)  # 256 KiB.
    with watch(model, memory="2MiB", disk="1MiB", spill_dir=tmp_path, **MEDIAN) as watched:
        model(x)
        with pytest.raises(OSError, match=r"output of '0' \(Identity\): .*disk=1,048,576"):
            model(x)
    for stats in watched.compute().values():
        check(stats, x)


def test_tails_share_the_memory_too():
    """One meter's tails fit; those of eight do not, so they keep values, which need the disk."""
    model, x = nn.Sequential(*(nn.Identity() for _ in range(8))), torch.randn(1 << 16)
    options = {"memory": "1MiB", "disk": 0, "max_count": len(x)} | MEDIAN
    with watch(model, "0", **options) as watched:
        model(x)
    check(watched.compute()["0"], x)
    with watch(model, **options), pytest.raises(OSError, match="give memory=6_"):
        model(x)


def test_meters_of_16_bits_share_the_memory_and_never_raise():
    model = nn.Sequential(*(nn.Identity() for _ in range(8)))
    x = torch.randn(3, 500, 400).bfloat16()  # Dense counters would take 130 MiB.
    options = {"per": -1, "memory": "4MiB", "max_count": 10} | MEDIAN
    with watch(model, **options) as watched:
        model(x[0])
    watched.compute()  # The kernels are now compiled.
    tracemalloc.start()
    try:
        with watch(model, **options) as watched:
            for batch in x:
                model(batch)
        stats = watched.compute()
        assert tracemalloc.get_traced_memory()[1] < 4 << 20
    finally:
        tracemalloc.stop()
    for each in stats.values():
        check(each, x.float(), -1)


def test_counters_take_no_room_from_values_that_would_raise():
    model, x = nn.ModuleList([nn.Identity(), nn.Identity()]), torch.randn(300, 400)  # 469 KiB.
    with watch(model, per=1, memory="1MiB", disk=0, **MEDIAN) as watched:
        model[0](x.half())
        model[1](x)
    check(watched.compute()["0"], x.half(), 1)
    check(watched.compute()["1"], x, 1)


def test_errors():
    model = convnet()
    for error, words, arguments in [
        (ValueError, "watch: select='fc' matches no module; .*'0.0' .Conv2d", {"select": "fc"}),
        (ValueError, "watch: select=.*GRU.* matches no module", {"select": nn.GRU}),
        (TypeError, "watch: select is a glob", {"select": model[1]}),
        (ValueError, "watch: on must be one of output, input", {"on": "outputs"}),
        (ValueError, "watch: quantiles must lie", {"quantiles": [99]}),
    ]:
        with pytest.raises(error, match=words):
            watch(model, **arguments)
    with pytest.raises(TypeError, match=r"model must be a torch\.nn\.Module"):
        watch(model.state_dict())
    with pytest.raises(og.NotComputableError, match="inside the with block"):
        watch(model).compute()
    unknown = nn.Sequential(nn.Tanh())
    message = r"output of '0' \(Tanh\).*\(2, 3, 4\).*per as an axis number"
    with pytest.raises(ValueError, match=message), watch(unknown, per="C"):
        unknown(torch.randn(2, 3, 4))
    assert not hooks(unknown)
