"""`fn.where`, and the n-way `switch` beneath it."""

import numpy as np
import pytest
from operator_examples import RECORDED, assert_agree, in_graph, recorded

import ogive as og
from ogive import fn
from ogive.fn._conditionals import switch
from ogive.graph.lazy import Lazy
from ogive.graph.run import Run, running
from ogive.graph.subsets import taken

rng = np.random.default_rng(0)
IMAGES = [rng.integers(0, 256, (12 + i, 20, 3), np.uint8) for i in range(6)]
PICKS = np.array([2, 0, 1, 1, 0, 2])


def fed(samples, **options):
    return fn.external_source(list(samples), batch=False, **options)


def run(graph, **options):
    return og.pipeline_def(graph, **{"batch_size": 6, "prefetch": 0} | options)().run()


def assert_equal(batch, expected):
    assert [x.tolist() for x in batch] == [np.asarray(x).tolist() for x in expected]


def watched(x, seen):
    return fn.python_function(x, function=lambda sample: seen.append(int(sample)) or sample)


@pytest.mark.parametrize("dtype", ["u1", "i8", "f2", "f8", "?"])
def test_elements_are_chosen_as_by_numpy(dtype):
    condition = np.array([[0], [np.nan], [-0.0], [0.5]])
    a, b = rng.integers(0, 99, (4, 10))[:, ::-2].astype(dtype), np.arange(5).astype(dtype)
    found = fn.where(condition, a, b)
    np.testing.assert_array_equal(found, np.where(condition, a, b), strict=True)


@pytest.mark.parametrize(("number", "dtype"), [(7, "u1"), (-1, "i4"), (0.5, "f4")])
def test_a_number_keeps_the_dtype_if_it_fits_and_fills_the_shape(number, dtype):
    def graph():
        x = fed(IMAGES)
        return fn.where(x > 99, x, number), fn.where(fed(PICKS), number, x)

    elements, samples = run(graph)
    assert elements.dtype == samples.dtype == dtype
    assert_equal(elements, [np.where(x > 99, x.astype(dtype), number) for x in IMAGES])
    assert_equal(
        samples, [np.full(x.shape, number) if k else x for k, x in zip(PICKS, IMAGES, strict=True)]
    )


def test_an_array_condition_needs_both_branches_whole():
    def graph():
        x = fed(IMAGES)
        return fn.where(x > 99, x[::-1], x[:, ::-1])

    assert_equal(run(graph)[0], [np.where(x > 99, x[::-1], x[:, ::-1]) for x in IMAGES])


def test_whole_samples_are_chosen_eagerly():
    small = [x[:2, :3] for x in IMAGES]
    found = fn.where(og.Batch(PICKS), og.Batch(IMAGES, "HWC"), og.Batch(small))
    assert found.layout == "HWC"
    assert_equal(found, [a if k else b for k, a, b in zip(PICKS, IMAGES, small, strict=True)])
    assert not any(np.shares_memory(a, b) for a, b in zip(found, IMAGES, strict=True))


def test_a_branch_runs_only_on_its_samples():
    seen = [], [], [], []

    def graph():
        x = fed(range(6))
        shared = watched(x, seen[3])
        branches = watched(x, seen[0]), watched(shared, seen[1]) + 10, watched(shared, seen[2]) + 20
        return switch(fed(PICKS), *branches)

    assert_equal(run(graph)[0], np.arange(6) + 10 * PICKS)
    assert list(map(sorted, seen)) == [[1, 4], [2, 3], [0, 5], [0, 2, 3, 5]]


def test_a_condition_guards_against_errors():
    def graph():
        x = fed([np.arange(n) for n in range(6)])
        return fn.where(x.shape()[0] > 3, x[3] * 2, x.shape()[0])

    assert_equal(run(graph)[0], [0, 1, 2, 3, 6, 6])


@pytest.mark.parametrize("threads", [1, 2, 8])
@pytest.mark.parametrize("picks", [PICKS, [0] * 6, [1] * 6, [2] * 6])
def test_large_samples_merge_in_place_and_packed(picks, threads):
    images = [np.tile(x, (20, 15, 1)) for x in IMAGES]

    def graph():
        x, index = fed(images), fed(picks)
        packed, in_place = (switch(index, x, x[::-1], x[:0]) for _ in range(2))
        return packed, in_place[:, ::-1]

    packed, mirrored = run(graph, threads=threads)
    for k, x, a, b in zip(picks, images, packed, mirrored, strict=True):
        np.testing.assert_array_equal(a, [x, x[::-1], x[:0]][k])
        np.testing.assert_array_equal(b, a[:, ::-1])


def test_an_unchanged_sample_is_not_copied():
    def graph():
        x = fed(IMAGES, layout="HWC")
        return fn.transpose(fn.where(fed(PICKS), x, fn.flip(x)), perm=[1, 0, 2])

    passes = og.pipeline_def(graph, batch_size=6)().explain().splitlines()[2:]
    assert passes == ["pass 1: map: flip", "pass 2: map: transpose"]


def test_operators_of_the_whole_batch_see_all_of_it():
    def graph():
        x = fed(np.arange(12, dtype="f4").reshape(6, 2))
        ragged = fed([np.ones(n, "f4") for n in range(6)])
        whole = fn.normalize(x, batch=True), fn.permute_batch(x, indices=[5, 4, 3, 2, 1, 0])
        return switch(fed(PICKS), fn.pad(ragged), *whole)

    x = np.arange(12, dtype="f4").reshape(6, 2)
    padded = np.tri(6, 5, -1)
    for i, found in enumerate(run(graph)[0]):
        expected = [padded, (x - x.mean()) / x.std(), x[::-1]][PICKS[i]][i]
        np.testing.assert_allclose(found, expected, rtol=1e-6)


@pytest.mark.parametrize(
    ("change", "error", "words"),
    [
        (lambda x: x * 0.5, TypeError, "sample 1 is uint8.* sample 0 is float32"),
        (lambda x: x[0], ValueError, "sample 1 has 3 axes.* sample 0 has 2"),
        (
            lambda x: fn.transpose(x, perm=[2, 0, 1]),
            ValueError,
            "sample 1 .*'HWC'.* sample 0 .*'CHW'",
        ),
    ],
)
@pytest.mark.parametrize("declared", [{}, {"dtype": "u1"}])
def test_unlike_branches_name_the_operator_and_the_samples(change, error, words, declared):
    def graph():
        x = fed(IMAGES, layout="HWC", **declared)
        return fn.where(fed(PICKS), change(x), x)

    with pytest.raises(error, match=f"^where: {words}"):
        run(graph)
    with pytest.raises(error, match=f"^where: {words}"):
        fn.where(og.Batch(PICKS), change_each(change), og.Batch(IMAGES, "HWC"))


def change_each(change):
    return run(lambda: change(fed(IMAGES, layout="HWC")))[0]


def test_a_branch_that_no_sample_takes_is_still_checked_if_its_form_is_known():
    def graph():
        x = fed(IMAGES, layout="HWC", dtype="u1")
        return fn.where(fed([0] * 6), x * 0.5, x)

    with pytest.raises(TypeError, match="sample 0 is uint8, but another branch is float32"):
        run(graph)


@pytest.mark.parametrize("wrong", [-1, 2, 0.5, np.nan])
def test_an_index_out_of_range(wrong):
    with pytest.raises(ValueError, match=r"^switch: sample 4: "):
        run(lambda: switch(fed(np.float32([0, 1, 0, 1, wrong, 0])), 1, 2))


def test_taking_samples_reads_them_in_place():
    rows = np.array([5, 0, 5])
    with running(Run(np.arange(6))):
        found = taken(Lazy.of(og.Batch(IMAGES)), rows).batch()
    assert all(x is IMAGES[i] for x, i in zip(found, rows, strict=True))


@pytest.mark.parametrize("name", RECORDED)
def test_each_operator_gives_the_same_in_a_branch(name):
    """Two copies of a call each get every second sample, and write into one merged output."""
    call = next((call for call, _ in recorded(name) if call.size > 2), recorded(name)[0][0])

    def source(batch):
        return fn.external_source([batch], layout=batch.layout, dtype=batch.dtype, ndim=batch.ndim)

    def graph():
        odd, given = fed(np.arange(call.size) % 2), call.mapped(source)
        pairs = zip(given.called(name, fn), given.called(name, fn), strict=True)
        return [fn.where(odd, *pair) for pair in pairs]

    exact = call._replace(atol=0, rtol=0, outliers=0)
    assert_agree(exact, run(graph, batch_size=call.size), in_graph(name, call))
