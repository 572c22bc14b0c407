"""`ogive.torch.prune`, against a stable sort of all the magnitudes."""

import ast
import copy

import pytest
import torch
from torch import nn
from torch.nn.utils import prune as torch_prune

import ogive as og
from ogive.torch import _prune, prune

FLOATS = [
    *(torch.float8_e4m3fn, torch.float8_e5m2, torch.float16),
    *(torch.bfloat16, torch.float32, torch.float64),
]


@pytest.fixture(autouse=True)
def _small_pieces(monkeypatch):
    monkeypatch.setattr(_prune, "PIECE_BYTES", 200)
    torch.manual_seed(0)


def check(tensors, amount, **options):
    names = sorted(tensors)
    before = torch.cat([tensors[name].double().flatten() for name in names])
    stays = torch.ones(len(before), dtype=torch.bool)
    stays[before.abs().argsort(stable=True)[: round(amount * len(before))]] = False
    masks = prune(tensors, amount, **options)
    assert [(x, m.shape, m.dtype) for x, m in masks.items()] == [
        (name, tensors[name].shape, torch.bool) for name in names
    ]
    assert torch.equal(torch.cat([mask.flatten() for mask in masks.values()]), stays)
    after = torch.cat([tensors[name].double().flatten() for name in names])
    assert torch.equal(after.view(torch.int64), before.where(stays, 0).view(torch.int64))


def tied_model():
    model = nn.ModuleDict(
        {
            "lm_head": nn.Linear(6, 11),
            "wte": nn.Embedding(11, 6),
            "norm": nn.LayerNorm(6),
            "patch_embed": nn.Conv2d(2, 6, 3),
            "a": nn.Linear(6, 6),
            "b": nn.Linear(6, 6),
        }
    )
    model.lm_head.weight, model.b.weight = model.wte.weight, model.a.weight
    model.register_buffer("bias", torch.ones(6, 6).tril())
    return model


def test_the_two_least_of_five_go():
    tensors = {"a": torch.tensor([-4.0, 1]), "b": torch.tensor([3.0, -2, 5])}
    prune(tensors, 0.4, select="*")
    assert [x.tolist() for x in tensors.values()] == [[-4, 0], [3, 0, 5]]


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize("amount", [0, 0.001, 0.1, 0.5, 0.9, 1])
def test_ties_and_zeros_go_in_order_of_name_and_index(dtype, amount):
    shapes = {"z.weight": (7, 61), "10.weight": (3, 5, 17), "2.weight": (1, 1), "e.weight": (0, 3)}
    check({x: (torch.randn(s) * 2).round().to(dtype) for x, s in shapes.items()}, amount)


@pytest.mark.parametrize("amount", [0, 0.05, 0.3, 0.5, 0.77, 0.99, 1])
@pytest.mark.parametrize("dtypes", [FLOATS, FLOATS[:4]], ids=["all", "narrow"])
def test_mixed_widths_compare_by_value(dtypes, amount):
    values = torch.randn(9, 30, dtype=torch.float64) * 10 ** torch.randint(-9, 2, (9, 30)).double()
    tensors = {f"{i}.weight": values.to(dtype, copy=True) for i, dtype in enumerate(dtypes)}
    tensors["3.weight"][0, :3] = torch.tensor([torch.inf, -torch.inf, 1e30])
    check(tensors, amount)


def test_every_count_is_exact():
    for count in range(50):
        check({"weight": torch.randn(7, 7)}, count / 49)


def test_strided_tensors_are_indexed_as_they_appear():
    base = torch.randint(-3, 4, (40, 30)).float()
    others = base[:, 20:].clone()
    conv = torch.randint(-3, 4, (4, 5, 3, 3)).float().to(memory_format=torch.channels_last)
    views = {"a": base[:, :10].t(), "b": base[:, 10:20:2], "c": conv, "d": torch.tensor(0.5)}
    check(views | {"e": base[:, 11]}, 0.6, select="*")
    assert torch.equal(base[:, 20:], others)


@pytest.mark.parametrize("form", ["module", "state dict", "copied head"])
def test_the_default_leaves_embeddings_and_counts_ties_once(form):
    model = tied_model()
    before, state = copy.deepcopy(model.state_dict()), model.state_dict()
    if form == "copied head":
        state["lm_head.weight"] = state["lm_head.weight"].clone()
    masks = prune(model if form == "module" else state, 0.5)
    assert list(masks) == ["a.weight", "patch_embed.weight"]
    assert sum(int((~mask).sum()) for mask in masks.values()) == (36 + 108) // 2
    masks["b.weight"] = masks["a.weight"]
    for name, tensor in state.items():
        assert torch.equal(tensor, before[name] * masks.get(name, 1))


def test_one_name_speaks_for_all_that_are_tied():
    assert list(prune(tied_model(), 0.5, exclude="b.*")) == ["patch_embed.weight"]
    state = {name: x.clone() for name, x in tied_model().state_dict().items()}
    assert list(prune(state, 0.5, select="wte.*")) == ["lm_head.weight"]
    assert torch.equal(state["lm_head.weight"], state["wte.weight"])
    assert int((state["wte.weight"] == 0).sum()) == 33
    weight = torch.randn(4, 5)
    assert list(prune({"in.weight": weight, "out.weight": weight.t()}, 0.5)) == ["in.weight"]


def test_equal_layers_are_not_tied():
    check({"a.weight": torch.ones(4, 4), "b.weight": torch.ones(4, 4)}, 0.6)


def test_what_is_an_embedding():
    tables = "wpe shared emb tok_emb embed_tokens word_embeddings embeddings.3 tokEmbedding"
    layers = "embed_out unembed member embed.proj embedding_projection shared_expert"
    tensors = {f"m.{x}.weight": torch.randn(2, 2) for x in f"{tables} {layers}".split()}
    assert set(prune(tensors, 0.5)) == {f"m.{x}.weight" for x in layers.split()}
    assert list(prune(nn.Sequential(nn.Embedding(3, 2), nn.Linear(2, 2)), 0.5)) == ["1.weight"]


def test_weights_that_the_default_passes_over_are_named_with_globs_that_take_them(caplog):
    model = nn.ModuleDict({"rnn": nn.LSTM(4, 4, 2), "fc": nn.Linear(4, 4), "ln": nn.LayerNorm(4)})
    for name, shape in {"w1": (2, 3), "w2": (2, 3), "w_norm": (3,), "flat": (99,)}.items():
        model.register_parameter(name, nn.Parameter(torch.randn(shape)))
    assert list(prune(model, 0.5)) == ["fc.weight"]
    [message] = caplog.messages
    assert message.startswith("left 7 tensors whole (flat, rnn.weight_hh_l0, ")
    assert "1.73% of all 462 values are removed" in message
    masks = prune(model, 0.5, include=ast.literal_eval(message.partition("include=")[2]))
    lstm = [f"rnn.weight_{kind}_l{layer}" for kind in ("hh", "ih") for layer in (0, 1)]
    assert list(masks) == ["fc.weight", "flat", *lstm, "w1", "w2"]
    assert caplog.messages == [message]


def test_what_is_no_weight_or_was_left_on_purpose_gets_no_note(caplog):
    shapes = {"fc.weight": (4, 4), "pos_embed": (1, 5, 4), "cls_token": (1, 1, 4)}
    shapes |= dict.fromkeys(["attn.bias", "attn_mask", "fc.weight_scale_inv"], (9, 9))
    tensors = {name: torch.randn(shape) for name, shape in shapes.items()}
    prune(tensors, 0.5)
    tensors["experts"] = torch.randn(2, 4, 4)
    prune(tensors, 0.5, exclude="experts")
    prune(tensors, 0.5, select="fc.weight")
    assert caplog.messages == []


def test_quantised_experts_are_named_too(caplog):
    prune({"weight": torch.randn(4, 4), "up_blocks": torch.ones(2, 4, 4, dtype=torch.uint8)}, 0.5)
    assert caplog.messages == ["left out 1 tensor of a dtype not pruned (up_blocks)"]


def test_include_adds_to_the_default_and_exclude_has_the_last_word():
    masks = prune(tied_model(), 0.5, include=["wte.*", "a.*"], exclude=["*.bias", "patch*"])
    assert list(masks) == ["a.weight", "lm_head.weight"]


def test_masks_are_those_of_torch_and_hold_through_training():
    model = nn.Sequential(nn.Linear(20, 30), nn.Linear(30, 5))
    peer = copy.deepcopy(model)
    layers = [(layer, "weight") for layer in peer]
    torch_prune.global_unstructured(layers, torch_prune.L1Unstructured, amount=0.7)
    for layer, other, mask in zip(model, peer, prune(model, 0.7).values(), strict=True):
        torch_prune.custom_from_mask(layer, "weight", mask)
        assert torch.equal(layer.weight_mask, other.weight_mask)
    model(torch.randn(3, 20)).sum().backward()
    assert not model[0].weight_orig.grad[peer[0].weight_mask == 0].any()
    with pytest.raises(ValueError, match=r"0\.weight is split .* torch\.nn\.utils\.prune\.remove"):
        prune(model, 0.8)


def test_autograd_sees_the_change_and_inference_tensors_take_it():
    model = nn.Linear(4, 4)
    loss = model(torch.randn(2, 4, requires_grad=True)).sum()
    prune(model, 0.5)
    with pytest.raises(RuntimeError, match="inplace"):
        loss.backward()
    with torch.inference_mode():
        tensors = {"weight": torch.randn(4, 4)}
    check(tensors, 0.5)


def test_quantised_weights_and_idle_globs_are_noted(caplog):
    tensors = {"a.weight": torch.randn(3, 3), "q.weight": torch.ones(3, 3, dtype=torch.int8)}
    assert list(prune(tensors | {"step": 3}, 1, exclude="typo")) == ["a.weight"]
    assert "(q.weight)" in caplog.text
    assert "'typo' matches nothing" in caplog.text


@pytest.mark.parametrize(
    ("make", "error", "message"),
    [
        (lambda good: torch.tensor([[1, -torch.nan]]), ValueError, "b.weight holds NaN"),
        (lambda good: torch.ones(3).expand(3, 3), ValueError, "expanded"),
        (lambda good: good[1:], ValueError, "share part of their memory"),
        (lambda good: torch.eye(3).to_sparse(), TypeError, "b.weight is sparse"),
        (lambda good: torch.empty(3, 3, device="meta"), TypeError, "meta"),
        (lambda good: good.numpy(), TypeError, "not a tensor"),
        (lambda good: nn.LazyLinear(3).weight, ValueError, "run the model once"),
    ],
)
def test_a_bad_tensor_is_named_and_nothing_changes(make, error, message):
    good = torch.ones(3, 3)
    with pytest.raises(error, match=f"^prune: .*{message}") as caught:
        prune({"a.weight": good, "b.weight": make(good)}, 0.5)
    assert isinstance(caught.value, og.OgiveError)
    assert good.all()


@pytest.mark.parametrize(
    ("model", "amount", "options", "message"),
    [
        (nn.Linear(2, 2), 90, {}, "for 90% use 0.9"),
        (nn.Linear(2, 2), float("nan"), {}, "from 0 to 1"),
        (nn.Linear(2, 2), "0.5", {}, "a number"),
        (nn.Linear(2, 2), True, {}, "a number"),
        (nn.Linear(2, 2), 0.5, {"select": "fc*"}, "matches nothing; names are bias, weight"),
        (nn.Linear(2, 2), 0.5, {"exclude": "*"}, "leaves nothing"),
        (nn.Embedding(2, 2), 0.5, {}, "select chooses others"),
        ({"weight": torch.ones(2, 2, dtype=torch.int8)}, 0.5, {}, "only floats"),
        ({"model": {}, "epoch": 1}, 0.5, {}, "pass the state dict"),
        ("model.safetensors", 0.5, {}, "`ogive prune` takes files"),
    ],
)
def test_bad_calls(model, amount, options, message):
    with pytest.raises(og.OgiveError, match=message):
        prune(model, amount, **options)
