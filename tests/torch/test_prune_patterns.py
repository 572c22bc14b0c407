"""`ogive.torch.prune(pattern=...)`, against a stable sort of each group."""

import ast
import copy

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn

import ogive as og
from ogive.kernels.sparsity import keep_largest
from ogive.torch import _prune, prune

FLOATS = [
    *(torch.float8_e4m3fn, torch.float8_e5m2, torch.float16),
    *(torch.bfloat16, torch.float32, torch.float64),
]


class Conv1D(nn.Module):
    """A linear layer that is stored as GPT-2's are."""

    def __init__(self, outputs, inputs):
        super().__init__()
        self.weight = nn.Parameter(torch.randn(inputs, outputs))
        self.bias = nn.Parameter(torch.randn(outputs))


@pytest.fixture(autouse=True)
def _small_pieces(monkeypatch):
    monkeypatch.setattr(_prune, "PIECE_BYTES", 1000)
    torch.manual_seed(0)


def staying(weight, axis, kept=2, length=4):
    groups = weight.double().abs().unflatten(axis, (-1, length))
    ranks = groups.argsort(dim=axis + 1, stable=True).argsort(dim=axis + 1)
    return ranks.reshape(weight.shape) >= length - kept


def check(weight, axis, kept, length):
    before, stays = weight.double().clone(), staying(weight, axis, kept, length)
    masks = prune({"weight": weight}, pattern=f"{kept}:{length}", input_axis=axis)
    assert torch.equal(masks["weight"], stays)
    assert torch.equal(weight.double().view(torch.int64), before.where(stays, 0).view(torch.int64))


def check_axes(model, axes, **options):
    before = copy.deepcopy(model if isinstance(model, dict) else model.state_dict())
    assert set(prune(model, pattern="2:4", **options)) == set(axes)
    for name, after in (model if isinstance(model, dict) else model.state_dict()).items():
        stays = staying(before[name], axes[name]) if name in axes else True
        assert torch.equal(after, before[name] * stays), name


def test_n_is_the_number_that_is_kept_and_the_earliest_of_equals_goes():
    weight = torch.tensor([[1.0, -5, 2, 4], [3, -3, 3, 3]])
    prune({"weight": weight}, pattern="3:4", input_axis=-1)
    assert weight.tolist() == [[0, -5, 2, 4], [0, -3, 3, 3]]


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize(
    ("shape", "axis"), [((37, 20), 1), ((5, 8, 3), 1), ((5, 8, 3, 3), 1), ((12, 77), 0)]
)
def test_ties_zeros_and_infinities_in_every_dtype(dtype, shape, axis):
    weight = (torch.randn(shape) * 2).round()
    weight[weight.abs() > 3] *= 100 if dtype is torch.float8_e4m3fn else torch.inf
    check(weight.clamp(-448, 448).to(dtype) if dtype is FLOATS[0] else weight.to(dtype), axis, 2, 4)


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.data())
def test_any_pattern_along_any_axis_with_any_strides(data):
    length = data.draw(st.sampled_from([2, 3, 4, 7, 8, 16, 33, 256]))
    shape = data.draw(st.lists(st.integers(1, 11), min_size=2, max_size=3))
    axis = data.draw(st.integers(0, len(shape) - 1))
    shape[axis] = length * data.draw(st.integers(1, 3))
    order = data.draw(st.permutations(range(len(shape))))
    weight = torch.empty_permuted(shape, order, dtype=data.draw(st.sampled_from(FLOATS)))
    weight.copy_((torch.randn(shape) * data.draw(st.sampled_from([0.5, 50]))).round())
    check(weight, axis, data.draw(st.integers(1, length - 1)), length)


@pytest.mark.parametrize(
    "shape", [(7, 4, 1), (3, 3, 5), (3, 4, 9), (1, 30, 3), (3, 70, 1), (2, 20, 37)]
)
def test_the_kernels_write_only_inside_their_arrays(shape):
    size = int(np.prod(shape))
    bits, mask = np.ones(size + 128, np.int16), np.full(size + 128, 7, np.uint8)
    keep_largest(bits[64:-64].reshape(shape), 1, mask[64:-64].view(bool))
    assert (bits.sum(), mask.sum()) == (128 + size // shape[1], 7 * 128 + size // shape[1])


def test_each_type_of_module_has_its_axis(caplog):
    layers = {
        "linear": nn.Linear(8, 8),
        "conv": nn.Conv2d(8, 8, 3).to(memory_format=torch.channels_last),
        "up": nn.ConvTranspose2d(8, 8, 2, groups=2),
        "gpt": Conv1D(8, 8),
        "attention": nn.MultiheadAttention(8, 2),
        "rnn": nn.GRUCell(8, 8),
        "table": nn.Embedding(8, 8),
    }
    axes = {"linear.weight": 1, "conv.weight": 1, "up.weight": 0, "gpt.weight": 0}
    axes |= dict.fromkeys(["attention.in_proj_weight", "attention.out_proj.weight"], 1)
    axes |= {"rnn.weight_ih": 1, "rnn.weight_hh": 1}
    check_axes(nn.ModuleDict(layers), axes, include="rnn.weight*")
    assert caplog.messages == []


@pytest.mark.parametrize("transposed", [True, False])
def test_biases_tell_the_axes_in_a_dict(transposed, caplog):
    make = Conv1D if transposed else lambda outputs, inputs: nn.Linear(inputs, outputs)
    model = nn.ModuleDict({"c_attn": make(24, 8), "c_proj": make(8, 8), "out": nn.Linear(8, 4)})
    axes = dict.fromkeys(["c_attn.weight", "c_proj.weight"], int(not transposed))
    check_axes(dict(model.state_dict()), axes | {"out.weight": 1})
    assert caplog.messages == []


def test_a_guess_is_noted_unless_it_is_confirmed(caplog):
    check_axes({"q.weight": torch.randn(8, 8)}, {"q.weight": 1})
    check_axes({"q.weight": torch.randn(8, 8)}, {"q.weight": 1}, input_axis=1)
    [message] = caplog.messages
    assert message.startswith("took axis 1 for the inputs of 1 tensor (q.weight)")
    assert message.endswith("input_axis=1 confirms the guess")


@pytest.mark.parametrize(
    "shapes",
    [
        {"c_proj.weight": (8, 8), "c_proj.bias": (8,)},
        {"a.weight": (8, 8, 2), "up.weight": (8, 4, 2), "up.bias": (4,)},
        {"experts.up": (4, 8, 8)},
    ],
)
def test_a_doubtful_axis_is_refused_with_the_argument_that_settles_it(shapes):
    tensors = {name: torch.randn(shape) for name, shape in shapes.items()}
    matrices = [name for name in shapes if "bias" not in name]
    with pytest.raises(ValueError, match=f"tell the input axis of {matrices[0]}:") as caught:
        prune(tensors, pattern="2:4", select=matrices)
    remedy = ast.literal_eval(str(caught.value).partition("input_axis=")[2])
    check_axes(tensors, dict.fromkeys(matrices, 0), select=matrices, input_axis=remedy)


def test_tied_layers_that_disagree_are_refused():
    model = nn.Sequential(nn.Conv1d(4, 4, 1), nn.ConvTranspose1d(4, 4, 1))
    model[1].weight = model[0].weight
    with pytest.raises(ValueError, match=r"cannot tell the input axis of 0\.weight"):
        prune(model, pattern="2:4")


def test_what_the_pattern_does_not_fit_is_named_and_left_whole(caplog):
    model = nn.Sequential(nn.Conv2d(3, 8, 2), nn.Linear(8, 6), nn.Linear(6, 8))
    check_axes(model, {"1.weight": 1}, include="1.bias")
    assert caplog.messages == [
        "left 3 tensors whole for lack of an input axis whose length is a multiple of 4: "
        "0.weight (8, 3, 2, 2), 1.bias (6,), 2.weight (8, 6)"
    ]


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_nan_is_refused_before_anything_changes(dtype):
    good, bad = torch.ones(4, 4), torch.tensor([[1, 2, -torch.nan, 3]]).to(dtype)
    with pytest.raises(ValueError, match=r"^prune: b\.weight holds NaN"):
        prune({"a.weight": good, "b.weight": bad}, pattern="2:4", input_axis=1)
    assert good.all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "give amount=0.5 or another share to remove, or pattern='2:4'"),
        ({"amount": 0.5, "pattern": "2:4"}, "not both"),
        ({"amount": "2:4"}, "pass pattern='2:4'"),
        ({"amount": 0.5, "input_axis": 1}, "applies only to pattern"),
        *[({"pattern": x}, "must be 'N:M'") for x in ("0:4", "4:4", "2/4", "1:257", "", (2, 4))],
        ({"pattern": "2:8"}, r"multiple of 8: weight \(4, 4\)"),
        ({"pattern": "2:4", "select": "bias"}, r"multiple of 4: bias \(4,\)"),
        ({"pattern": "2:4", "input_axis": "rows"}, "is an axis number"),
        ({"pattern": "2:4", "input_axis": 2}, "not an axis of weight"),
        ({"pattern": "2:4", "input_axis": {"fc*": 0}}, "matches none"),
    ],
)
def test_bad_calls(options, message):
    with pytest.raises(og.OgiveError, match=f"^prune: .*{message}"):
        prune(nn.Linear(4, 4), **options)
