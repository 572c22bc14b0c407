"""`watch(where=...)`, against the same sequences run unpadded, one at a time."""

import copy
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from torch import nn

import ogive as og
from ogive.torch import watch

WIDTH = 8
OPTIONS = {"quantiles": [0.1, 0.5, 1], "method": "lower"}


class Model(nn.Module):
    """Has a module for each layout. No token's values depend on the padding."""

    def __init__(self):
        super().__init__()
        self.embed, self.pool = nn.Embedding(50, WIDTH), nn.Linear(WIDTH, 3)
        self.linear, self.flat = nn.Linear(WIDTH, WIDTH), nn.Linear(WIDTH, 9)
        self.channels = nn.Conv1d(WIDTH, 6, 1)
        for name in "tokens", "heads", "scores", "real", "pooled":
            self.add_module(name, nn.Tanh())

    def forward(self, ids, attention_mask=None):
        real = torch.ones_like(ids).bool() if attention_mask is None else attention_mask != 0
        x = self.tokens(self.linear(self.embed(ids)))
        self.heads(x.unflatten(2, (2, 4)).transpose(1, 2))
        self.channels(x.transpose(1, 2))
        self.flat(x.flatten(0, 1))
        self.scores(x.sum(2))
        self.real(x[real])
        return self.pooled(self.pool((x * real[..., None]).sum(1)))


class Steps(nn.Module):
    """Runs `step(self, x)`, which may use the module `layer`."""

    def __init__(self, step=lambda self, x: self.layer(x), layer=None):
        super().__init__()
        self.step, self.layer = step, layer or nn.Identity()

    def forward(self, x, mask=None, past=None, memory=None, **others):
        return self.step(self, x)


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)
    with torch.no_grad():
        yield


def mask_of(lengths, left=False):
    mask = torch.arange(max(lengths)) < torch.tensor(lengths)[:, None]
    return mask.flip(1) if left else mask


def check(stats, values):
    values = values.double().flatten()
    assert (stats.count, stats.min, stats.max) == (len(values), values.min(), values.max())
    assert_allclose(stats.mean, values.mean(), atol=1e-12)


def check_same(results, wanted):
    assert list(results) == list(wanted)
    for name, stats in results.items():
        assert_array_equal(stats.count, wanted[name].count, name)
        for field in "mean", "std", "quantiles":
            assert_allclose(getattr(stats, field), getattr(wanted[name], field), atol=1e-12)


def watched_once(model, *args, where="mask", **kwargs):
    with watch(model, where=where) as watched:
        model(*args, **kwargs)
    return watched.compute()["layer"]


MASK = mask_of([5, 2, 4])


@pytest.mark.parametrize("on", ["input", "output"])
@pytest.mark.parametrize("left", [False, True], ids=["right", "left"])
@pytest.mark.parametrize(
    ("select", "per"), [("*", None), ([nn.Linear, nn.Conv1d, "tokens", ""], "C")]
)
def test_padded_batches_give_what_their_sequences_give(on, left, select, per):
    """After the first batch, lengths equal the batch's size, the heads' and the features'."""
    model, options = Model().double(), {"on": on, "per": per, **OPTIONS}
    lengths = [5, 2, 4], [3, 1, 3], [WIDTH, 2], [1, 2], [4, 4, 3], [7, 7], [6], [1, 1]
    batches = [(torch.randint(50, x.shape), x) for x in (mask_of(x, left) for x in lengths)]
    with watch(model, select, where="attention_mask", **options) as watched:
        for i, (ids, mask) in enumerate(batches):
            given = mask.to([torch.int64, torch.bool, torch.float32][i % 3])
            model(ids, given) if i % 2 else model(ids=ids, attention_mask=given)
        copy.deepcopy(model)
    assert not any(x._forward_hooks or x._forward_pre_hooks for x in model.modules())
    with watch(model, select, **options) as alone:
        for ids, mask in batches:
            for row, real in zip(ids, mask, strict=True):
                model(row[real][None])
    check_same(watched.compute(), alone.compute())


@pytest.mark.parametrize("mask", [MASK, MASK.flip(1), mask_of([5, 5])])
@pytest.mark.parametrize("shape", [(1, 5), (5,)])
def test_a_position_counts_once_for_each_sequence(mask, shape):
    model = Steps(lambda self, _: self.layer(torch.arange(5).view(shape)), nn.Embedding(9, WIDTH))
    check(watched_once(model, None, mask), model.layer.weight[mask.nonzero()[:, 1]])


def test_generation_counts_each_token_once():
    """The mask grows past the number of features, and a head sees only the last position."""
    model = Steps(lambda self, x: (self.layer(x), self.head(x[:, -1:])))
    model.head = nn.Identity()
    mask = torch.cat([mask_of([5, 2, 4], left=True), torch.ones(3, 5, dtype=torch.bool)], 1)
    mask[1, 8] = False
    x = torch.randn(3, 10, WIDTH)
    with watch(model, where="mask") as watched:
        for start, stop in (0, 5), (5, 7), (7, 8), (8, 9), (9, 10):
            model(x[:, start:stop], mask[:, :stop], past=[] if start else None)
    last = [4, 6, 7, 8, 9]
    check(watched.compute()["layer"], x[mask])
    check(watched.compute()["head"], x[:, last][mask[:, last]])


def test_a_preallocated_cache_says_where_the_step_is():
    class Cache:
        def get_seq_length(self):
            return 1

    x, mask = torch.randn(3, 2, WIDTH), nn.functional.pad(MASK, (0, 4))
    for where in {"past": Cache()}, {"past": [], "cache_position": torch.tensor([1, 2])}:
        check(watched_once(Steps(), x, mask, **where), x[mask[:, 1:3]])
    with pytest.raises(ValueError, match="which of the 9 columns of mask belong to the 2 new"):
        watched_once(Steps(), x, mask, past=[])


def test_a_call_without_the_mask_counts_everything_with_one_note(caplog):
    model, x = Steps(), torch.randn(3, 5, WIDTH)
    with watch(model, where="mask") as watched:
        model(x, MASK)
        model(x)
        model(x, mask=None)
    check(watched.compute()["layer"], torch.cat([x[MASK], *x, *x]))
    assert caplog.messages == ["watch: the model was called without mask, so all its tokens count"]


@pytest.mark.filterwarnings("ignore:.*nested tensors")
@pytest.mark.parametrize("nested", [True, False])
@pytest.mark.parametrize("additive", [True, False])
def test_torchs_own_transformer_has_an_inverted_mask(nested, additive):
    layer = nn.TransformerEncoderLayer(WIDTH, 2, 16, batch_first=True)
    model = nn.TransformerEncoder(layer, 1, enable_nested_tensor=nested).eval()
    padding = torch.zeros(3, 5).masked_fill(~MASK, -torch.inf) if additive else ~MASK
    with watch(model, where="~src_key_padding_mask") as watched:
        y = model(torch.randn(3, 5, WIDTH), src_key_padding_mask=padding)
    check(watched.compute()["layers.0"], y[MASK])
    with pytest.raises(ValueError, match="pass where='~src_key_padding_mask'"):
        watch(model, where="src_key_padding_mask")


def test_nested_calls_and_those_that_fail_keep_their_masks_apart():
    x, inner = torch.randn(3, 5, WIDTH), mask_of([1, 5, 3])

    def step(self, values):
        if values is x:
            self(x + 1, inner)
            with pytest.raises(ValueError, match="called itself without the mask"):
                self(x + 2)
        self.layer(values)

    check(watched_once(Steps(step), x, MASK), torch.cat([x[MASK], (x + 1)[inner]]))


def test_threads_keep_their_masks_apart():
    together = threading.Barrier(2, timeout=30)
    model = Steps(lambda self, x: (together.wait(), self.layer(x), together.wait()))
    x, masks = torch.randn(2, 3, 5, WIDTH), torch.stack([MASK, mask_of([1, 5, 3], left=True)])
    with watch(model, where="mask") as watched, ThreadPoolExecutor(2) as pool:
        list(pool.map(model, x, masks))
    check(watched.compute()["layer"], x[masks])


def test_a_wrapper_passes_on_positions():
    x = torch.randn(3, 5, WIDTH)
    with watch(model := nn.DataParallel(Steps()), "*.layer", where="mask") as watched:
        model(x, MASK[:, None, None])
    check(watched.compute()["module.layer"], x[MASK])


@pytest.mark.parametrize(
    ("step", "message"),
    [
        (lambda self, x: self.layer(x[:, 1:]), r"cannot match .*\(3, 5\).* to shape \(3, 4, 8\)"),
        (lambda self, x: self.layer(x[:, -1:]), "cannot match"),
        (lambda self, x: self.layer(x.flatten(1)), "cannot match"),
        (lambda self, x: self.layer(x.flatten(0, 1)[:7]), "cannot match"),
        (lambda self, x: self.layer(x.repeat(5, 1, 1)), "cannot match"),
        (lambda self, x: self.layer(x @ x.mT), "in more than one way"),
        (lambda self, x: [self.layer(row) for row in x], "cannot match"),
        (lambda self, x: [self.layer(row) for row in x.split(1)], "more than once in a call"),
        (lambda self, x: [self.layer(column) for column in x.unbind(1)], "more than once"),
    ],
)
def test_what_the_mask_does_not_fit_is_refused(step, message):
    words = rf"^watch, at the output of 'layer' \(Identity\): .*{message}.* with select"
    with pytest.raises(og.OgiveError, match=words):
        watched_once(Steps(step), torch.randn(3, 5, WIDTH), MASK)


def test_equal_lengths_are_refused_unless_something_tells_the_axes_apart():
    x, square = torch.randn(3, 5, 5), mask_of([3, 1, 2])
    for arguments in (x, MASK), (torch.randn(3, 3, WIDTH), square):
        with pytest.raises(ValueError, match="more than one way; start with a batch whose"):
            watched_once(Steps(), *arguments)
    check(watched_once(model := Steps(layer=nn.LayerNorm(5)), x, MASK), model(x)[MASK])
    with watch(model := Steps(), where="mask", per=-1) as watched:
        model(x, MASK)
    assert_array_equal(watched.compute()["layer"].max, x[MASK].amax(0))


def test_the_mask_tells_the_feature_axis_of_any_module():
    x = torch.randn(3, WIDTH, 5)
    with watch(model := Steps(), where="mask", per="C") as watched:
        model(x, MASK)
    assert_array_equal(watched.compute()["layer"].max, x.mT[MASK].amax(0))


def test_a_length_that_fits_only_by_chance_is_refused():
    patches = torch.randn(3, 5, WIDTH)
    with watch(model := Steps(), where="mask"):
        model(patches, mask_of([7, 7, 7]))
        with pytest.raises(ValueError, match="cannot match"):
            model(patches, MASK)


def test_positions_may_come_first_but_then_flat_tokens_are_refused():
    x = torch.randn(3, 5, WIDTH)
    check(watched_once(Steps(lambda self, x: self.layer(x.transpose(0, 1))), x, MASK), x[MASK])
    model = Steps(lambda self, x: self.layer(self.rnn(x.transpose(0, 1))[0].flatten(0, 1)))
    model.rnn = nn.GRU(WIDTH, WIDTH)
    with pytest.raises(ValueError, match=r"'layer' .* more than one way"):
        watched_once(model, x, MASK)


def test_a_second_sequence_is_never_given_the_mask():
    x = torch.randn(3, 5, WIDTH)
    check(watched_once(Steps(), x, MASK, memory=x[:, :4], loss_mask=~MASK), x[MASK])
    for name, value in ("memory", x), ("other_mask", MASK.flip(0)):
        with pytest.raises(ValueError, match=f"may hold the 5 positions of {name}"):
            watched_once(Steps(), x, MASK, **{name: value})
    model = nn.Transformer(WIDTH, 2, 1, 1, 16, batch_first=True)
    with pytest.raises(ValueError, match=r"'decoder'.*watch model\.encoder and model\.decoder"):
        watch(model, where="~src_key_padding_mask")
    with watch(model, "encoder", where="~src_key_padding_mask") as watched:
        model(x, x, src_key_padding_mask=~MASK, tgt_key_padding_mask=~MASK.flip(0))
    assert watched.compute()["encoder"].count == MASK.sum() * WIDTH


def test_bad_calls():
    x = torch.randn(3, 5, WIDTH)
    with pytest.raises(TypeError, match=r"^watch: where must name"):
        watch(Model(), where=MASK)
    with pytest.raises(ValueError, match=r"not an argument of Model.*ids, attention_mask"):
        watch(Model(), where="mask")
    for mask, message in [
        (MASK.tolist(), "mask is a list"),
        (torch.ones(3, 1, 5, 5), r"has shape \(3, 1, 5, 5\)"),
        (MASK.float().log(), "holds -inf, .* where='~mask'"),
        (torch.zeros(3, 5), "holds 0, .* where='~mask'"),
    ]:
        with pytest.raises(og.OgiveError, match=f"^watch: .*{message}"):
            watched_once(Steps(), x, mask)
    with watch(model := Steps(), where="mask"):
        model(x, MASK)
        with pytest.raises(ValueError, match=r"'layer' .* outside a call of the model"):
            model.forward(x, MASK)
