"""The normal, beta, weighted and Poisson draws follow SciPy's distributions, tails included."""

import itertools
from collections import Counter

import numpy as np
import pytest
from scipy import stats

import ogive as og
from ogive import fn

LEVEL = 1e-5
"""Each seeded test would fail by chance for this share of all seeds."""


def assert_follows(x, distribution, most=np.inf):
    """Apply the chi-squared test, with bins that grow finer toward both tails."""
    tails = np.geomspace(20 / x.size, 0.02, 12)
    edges = np.unique(distribution.ppf(np.r_[tails, np.linspace(0.04, 0.96, 40), 1 - tails]))
    edges = edges[(distribution.cdf(edges) < 1 - 10 / x.size) & (edges < most)]
    counts = np.bincount(np.searchsorted(edges, x.ravel()), minlength=len(edges) + 1)
    expected = np.diff(np.r_[0, distribution.cdf(edges), 1]) * x.size
    assert stats.chisquare(counts, expected).pvalue > LEVEL


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_normal(dtype):
    x = fn.random.normal(mean=3, stddev=2, shape=[1 << 21], dtype=dtype, seed=1)
    assert_follows(x, stats.norm(3, 2))
    # Neighbours come from the same bits, so their joint distribution is tested too.
    cells = np.minimum(stats.norm(3, 2).cdf(x[: 1 << 18]) * 16, 15).astype(int)
    for first, second in ((cells[::2], cells[1::2]), (cells[1:-1:2], cells[2::2])):
        assert stats.chisquare(np.bincount(first * 16 + second)).pvalue > LEVEL


def test_the_far_tails_of_normal_draws():
    size, limits, beyond = 1 << 22, np.array([4, 4.5, 5]), np.zeros(3, int)
    for seed in range(16):
        x = np.abs(fn.random.normal(shape=[size], seed=seed))
        beyond += (x[x > 4, None] > limits).sum(axis=0)
    for count, limit in zip(beyond, limits, strict=True):
        assert stats.binomtest(count, 16 * size, 2 * stats.norm.sf(limit)).pvalue > LEVEL


def test_one_draw_for_each_sample():
    many = og.Batch(np.zeros(20_000))
    assert_follows(fn.random.normal(many, seed=2).numpy(), stats.norm())
    assert_follows(fn.random.beta(many, alpha=2, beta=0.7, seed=2).numpy(), stats.beta(2, 0.7))


@pytest.mark.parametrize(("a", "b"), [(1, 1), (0.02, 3), (0.9, 0.9), (2, 5), (300, 1), (1e9, 3e9)])
def test_beta(a, b):
    x = fn.random.beta(alpha=a, beta=b, shape=[300_000], dtype="float64", seed=3)
    assert_follows(x, stats.beta(a, b))


def test_beta_with_extreme_parameters():
    many = {"shape": [10_000], "seed": 0}
    x = fn.random.beta(alpha=1e-30, beta=3e-30, **many)
    assert set(x) == {0, 1}
    assert abs(x.mean() - 0.25) < 0.02
    assert set(fn.random.beta(alpha=5e-324, beta=5e-324, **many)) == {0, 1}
    assert set(fn.random.beta(alpha=1e308, beta=1e308, **many)) == {0.5}


@pytest.mark.parametrize("rate", [0.01, 1, 12.75, 31.9, 32, 100.5, 5000, 1e9])
def test_shot_noise(rate):
    x = fn.noise.shot(np.full(1 << 20, rate / 2), factor=0.5, seed=4) * 2
    assert (x % 1 == 0).all()
    assert_follows(x, stats.poisson(rate))


@pytest.mark.parametrize("rate", [1e15, 1e22])
def test_shot_noise_at_rates_where_it_is_normal(rate):
    x = fn.noise.shot(np.full(200_000, rate), factor=1, seed=4)
    assert_follows((x - rate) / np.sqrt(rate), stats.norm())


def test_shot_noise_does_not_depend_on_neighbouring_values():
    rates = np.random.default_rng(0).choice([0, 3, 40, 1e6], 1003)
    mixed = fn.noise.shot(rates, factor=1, seed=5)
    for rate in np.unique(rates):
        alone = fn.noise.shot(np.full(1003, rate), factor=1, seed=5)
        np.testing.assert_array_equal(mixed[rates == rate], alone[rates == rate])


def test_shot_noise_of_special_values():
    x = np.array([-5, 0, np.nan, np.inf, -np.inf, 1e300])
    np.testing.assert_array_equal(fn.noise.shot(x), [0, 0, np.nan, np.inf, 0, 1e300])
    np.testing.assert_array_equal(fn.noise.shot(x, factor=0), x)
    assert fn.noise.shot(np.array([2**62 + 1]), factor=0).tolist() == [2**62 + 1]
    pixels = fn.noise.shot(np.full(50_000, 250, np.uint8), seed=0)
    assert_follows(np.ceil(pixels / 20), stats.poisson(12.5), most=13)


def test_gaussian_noise_adds_normal_draws():
    image = np.random.default_rng(0).integers(0, 256, (50, 41, 3), np.uint8)
    noise = fn.random.normal(image, mean=2, stddev=30, seed=6)
    found = fn.noise.gaussian(image, mean=2, stddev=30, seed=6)
    np.testing.assert_array_equal(found, np.floor(image + noise + np.float64(0.5)).clip(0, 255))


@pytest.mark.parametrize("per_channel", [False, True])
@pytest.mark.parametrize("layout", ["HWC", "CHW", "HCW", "DHW"])
def test_salt_and_pepper(layout, per_channel):
    shape = [3 if letter in "CD" else 100 for letter in layout]
    grey = og.Batch([np.full(shape, 9, np.uint8)], layout)
    x = fn.noise.salt_and_pepper(
        grey, prob=0.3, salt_vs_pepper=0.2, per_channel=per_channel, seed=7
    )[0]
    planes = np.moveaxis(x, shape.index(3), 0)
    assert (planes == planes[0]).all() == (not per_channel and "C" in layout)
    values, counts = np.unique(planes[1], return_counts=True)
    assert values.tolist() == [0, 9, 255]
    assert stats.chisquare(counts, [2400, 7000, 600]).pvalue > LEVEL


@pytest.mark.parametrize("count", [1, 2, 7, 300])
def test_weighted_choice(count):
    p = np.random.default_rng(count).uniform(0.1, 1, count) * (np.arange(count) % 3 != 1)
    p /= p.sum()
    unit = fn.random.uniform(range=[0, 1], shape=[9001], dtype="float64", seed=8)
    found = fn.random.choice(np.arange(count) * 10, p=p, shape=[9001], seed=8)
    np.testing.assert_array_equal(found, np.searchsorted(p.cumsum(), unit, "right") * 10)


@pytest.mark.parametrize("count", [7, 3 << 61])
def test_choice_of_an_integer(count):
    x = fn.random.choice(count, shape=[70_000], seed=9)
    assert x.dtype == (np.int32 if count == 7 else np.int64)
    assert 0 <= x.min() <= x.max() < count
    for cells in (x % 7, x // (count // 7)):
        assert stats.chisquare(np.bincount(cells)).pvalue > LEVEL


@pytest.mark.parametrize("shape", [[], [2, 3], [5000], [0]])
@pytest.mark.parametrize("rest", [(), (2,)])
@pytest.mark.parametrize("counts", [(4, 4), (3, 5)])
def test_choice_takes_elements_of_each_sample(counts, rest, shape):
    arrays = [np.random.default_rng(i).random((n, *rest))[::-1] for i, n in enumerate(counts)]
    batch = og.Batch(np.stack(arrays) if counts[0] == counts[1] else arrays)
    places = fn.random.choice(og.Batch(np.array(counts)), shape=shape, seed=1)
    found = fn.random.choice(batch, shape=shape, seed=1)
    for own, array, at in zip(found, arrays, places, strict=True):
        np.testing.assert_array_equal(own, array[at], strict=True)


@pytest.mark.parametrize(("repeats", "moves"), list(itertools.product([False, True], repeat=2)))
def test_all_permutations_are_equally_likely(repeats, moves):
    allowed = {
        order
        for order in itertools.product(range(3), repeat=3)
        if (repeats or len(set(order)) == 3) and not (moves and any(np.equal(order, range(3))))
    }
    options, like = {"allow_repetitions": repeats, "no_fixed_points": moves}, og.Batch(np.zeros(3))
    seen = Counter(
        tuple(fn.batch_permutation(like, seed=seed, **options).numpy()) for seed in range(600)
    )
    assert set(seen) == allowed
    assert stats.chisquare(list(seen.values())).pvalue > LEVEL


def test_the_generated_window_is_that_of_random_resized_crop():
    rng = np.random.default_rng(0)
    images = og.Batch([rng.random((*rng.integers(5, 60, 2), 1), np.float32) for _ in range(8)])
    start, shape = fn.random_crop_generator(og.Batch(np.array(images.shapes)), seed=3)
    windows = fn.slice(images, start=start, shape=shape, axes=[0, 1])
    found = fn.resize(windows, size=[7, 7], interp_type="nn")
    expected = fn.random_resized_crop(images, size=7, interp_type="nn", seed=3)
    np.testing.assert_array_equal(found.numpy(), expected.numpy())


def _all_draws(x):
    return (
        fn.random.normal(x),
        fn.random.beta(x, alpha=0.5),
        fn.random.choice([1, 2, 3], x, p=[0.2, 0.3, 0.5]),
        fn.noise.gaussian(x, stddev=9),
        fn.noise.shot(x, factor=3),
        fn.noise.salt_and_pepper(x),
    )


def _samples(images, chain, size, threads):
    def graph():
        return chain(fn.external_source(images, batch=False))

    batches = og.pipeline_def(graph, batch_size=size, threads=threads, seed=5)()
    return [
        [x.tobytes() for x in sample] for batch in batches for sample in zip(*batch, strict=True)
    ]


@pytest.fixture(scope="module")
def images():
    shapes = [(3, 5, 3), (0, 4, 3), (310, 301, 3), (1, 1, 3), (9, 70, 3), (2, 2, 3)]
    return [np.random.default_rng(0).integers(0, 256, shape, np.uint8) for shape in shapes]


def test_batch_size_and_threads_change_no_draw(images):
    assert _samples(images, _all_draws, 1, 1) == _samples(images, _all_draws, 6, 3)


def test_branches_change_no_draw(images):
    def branched(x):
        noisy = fn.noise.shot(x), fn.noise.gaussian(x)
        return x, fn.where(fn.random.coin_flip(), *noisy)

    def plain(x):
        return fn.noise.shot(x), fn.noise.gaussian(x), fn.random.coin_flip(dtype=bool)

    expected = [a if heads == b"\1" else b for a, b, heads in _samples(images, plain, 6, 2)]
    assert [x for _, x in _samples(images, branched, 6, 2)] == expected


def test_noise_shares_a_pass_with_its_neighbours(images):
    def chain(x):
        for name in ("gaussian", "shot", "salt_and_pepper"):
            x = getattr(fn.noise, name)(fn.flip(x), seed=1)
        return fn.crop_mirror_normalize(x, crop=[5, 7])

    def graph():
        return chain(fn.external_source([images[4]], batch=False))

    pipeline = og.pipeline_def(graph, batch_size=1, threads=1)()
    assert "pass 2" not in pipeline.explain()
    np.testing.assert_array_equal(pipeline.run()[0][0], chain(images[4]))


@pytest.mark.parametrize("dtype", ["bool", "float16", "float64", "uint64"])
@pytest.mark.parametrize("name", ["gaussian", "shot", "salt_and_pepper"])
def test_noise_that_changes_nothing(name, dtype):
    nothing = {{"gaussian": "stddev", "shot": "factor"}.get(name, "prob"): 0}
    for x in (np.arange(33).reshape(11, 3).astype(dtype)[::-1], np.ones((), dtype)):
        np.testing.assert_array_equal(getattr(fn.noise, name)(x, **nothing), x, strict=True)


def test_gaussian_noise_rounds_bools():
    x = np.arange(100) % 2 == 0
    expected = fn.noise.gaussian(x.astype(np.float32), stddev=0.4, seed=1) >= 0.5
    np.testing.assert_array_equal(fn.noise.gaussian(x, stddev=0.4, seed=1), expected, strict=True)


@pytest.mark.parametrize(("value", "dtype"), [(1e300, "f8"), (np.inf, "f4"), (2**40, "i8")])
def test_choice_narrows_only_numbers_that_fit(value, dtype):
    np.testing.assert_array_equal(fn.random.choice([value]), np.array(value, dtype), strict=True)


def _pair(*values):
    return og.Batch(np.array(values))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: fn.random.normal(stddev=_pair(1, np.nan)), "sample 1: stddev must be finite"),
        (lambda: fn.random.normal(shape=[2**20, 2**20]), "past the limit"),
        (lambda: fn.random.beta(alpha=_pair(1, 0)), "random.beta: sample 1: alpha must be pos"),
        (lambda: fn.random.beta(dtype="int32"), "dtype must be a float"),
        (lambda: fn.random.choice(_pair(3, 0)), "sample 1: a must have an element"),
        (lambda: fn.random.choice([]), "a must have an element"),
        (lambda: fn.random.choice(2**70), "far too large"),
        (lambda: fn.random.choice(2, p=[1e308, 1e308]), "add up to 1"),
        (lambda: fn.random.choice(np.ones([1] * 41), shape=[1] * 32), "72 axes together"),
        (lambda: fn.random.choice(2.5), "give an integer"),
        (lambda: fn.random.choice(["a", "b"]), "a must be numbers"),
        (lambda: fn.random.choice(_pair(2, 3), p=[0.5, 0.5]), "sample 1: p holds 2 .* for 3"),
        (lambda: fn.random.choice(2, p=[0.5, 0.4]), "add up to 1"),
        (lambda: fn.random.choice(2, p=[1.5, -0.5]), "add up to 1"),
        (lambda: fn.noise.salt_and_pepper(np.ones(3), prob=2), "prob must be from 0 to 1"),
        (lambda: fn.noise.shot(np.ones(3), factor=np.inf), "factor must be finite"),
        (lambda: fn.random_crop_generator(_pair([4, 4], [4, -1])), "sample 1: the input"),
        (lambda: fn.random_crop_generator(np.ones(4, int)), "2 or 3 numbers"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(og.OgiveError, match=message):
        call()
