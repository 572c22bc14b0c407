"""One large array, whose pieces the threads' kernels claim."""

import numpy as np
import pytest
from oracles import forced, noise

import ogive as og
from ogive.core import claims
from ogive.executors import threads
from ogive.inputs.arrays import Arrays
from ogive.kernels import brackets, pages
from ogive.measure import small

PIECE = 1 << 12


@pytest.fixture
def rounds(monkeypatch):
    """Make pieces and rounds short, and list the counter of each round."""
    seen, run = [], claims.Claims._round
    monkeypatch.setattr(small, "MOST", 0)
    monkeypatch.setattr(brackets, "PIECE", PIECE)
    monkeypatch.setattr(claims, "_ROUND_BYTES", 5 * 4 * PIECE)
    monkeypatch.setattr(claims.Claims, "_round", lambda *x: seen.append(x[2][1]) or run(*x))
    return seen


@pytest.mark.parametrize("dtype", ["f4", "f8", "i8"])
def test_moments_have_the_bits_of_pieces_scanned_one_by_one(dtype, rounds, monkeypatch):
    monkeypatch.setattr(threads, "block_bytes", lambda _: PIECE * np.dtype(dtype).itemsize)
    x = noise(dtype, 24 * PIECE, kind="normal")
    if dtype != "i8":
        x[PIECE : 2 * PIECE + 5] = np.nan
    for size in [PIECE + 1, *range(2 * PIECE, len(x) + 1, PIECE), 23 * PIECE - 7]:
        options = {"where": np.arange(size) % 7 > 0} if size % 3 == 0 else {}
        rounds.clear()
        found = [og.summarize(x[:size], threads=count, **options) for count in (1, 3)]
        assert rounds[-1] == -(-size // PIECE)
        with monkeypatch.context() as patch:
            patch.setattr(Arrays, "as_block", lambda _: None)
            assert found == 2 * [og.summarize(x[:size], **options)]


@pytest.mark.parametrize(
    ("dtype", "shape", "per", "options", "claimed"),
    [
        ("u1", (7 * 65_536 + 2000,), None, {}, True),
        ("u1", (7 * 65_536 + 9,), None, {}, False),  # Its last piece takes another kernel.
        ("u1", (150_001, 3), 1, {}, True),
        ("u1", (110_000, 4), 1, {}, True),
        ("u1", (150_001, 3), 1, {"nodata": 7}, False),
        ("u1", (21, 3, PIECE + 5), 1, {}, True),
        ("u1", (21, 3, PIECE + 5), 1, {"nodata": 7}, True),
        ("f4", (7, 3, PIECE + 5), 1, {}, True),
        ("f4", (3, 5, PIECE + 5), 1, {}, False),
        ("f4", (50_000, 3), 1, {}, False),
    ],
)
def test_channels_keep_their_bits(dtype, shape, per, options, claimed, rounds, monkeypatch):
    x, options = noise(dtype, shape, kind="normal"), {"per": per, "memory": "1MiB", **options}
    found = og.summarize(x, **options)
    assert bool(rounds) == claimed
    monkeypatch.setattr(Arrays, "as_block", lambda _: None)
    assert found == og.summarize(x, **options)


@pytest.mark.parametrize("count", [1, 3])
@pytest.mark.parametrize("options", [{}, {"nodata": 0}, {"where": "some"}])
@pytest.mark.parametrize("shape", [(1, 1, 70_001), (1, 3, 5 * PIECE), (4, 3, PIECE + 100)])
def test_quantiles_are_those_of_a_sort(shape, options, count, rounds):
    x = noise("f4", shape, kind="normal") + np.float32(np.arange(shape[1]))[:, None]
    x[..., ::11], x[..., 5::13] = 0, np.nan
    where = noise("f4", shape, 1, "normal") > -1
    options = {"where": where} if "where" in options else options
    counted = np.where(options.get("where", True) & (x != options.get("nodata")), x, np.nan)
    with forced("bracket", 1 << 12):
        found = og.quantile(
            x, [0.1, 0.5], per=1, method="lower", nan_policy="omit", threads=count, **options
        )
    assert rounds
    expected = np.nanquantile(counted, [0.1, 0.5], (0, 2), method="lower")
    np.testing.assert_array_equal(found, expected)


@pytest.mark.parametrize("large", [1 << 18, 1 << 30])
def test_a_piece_is_resumed_on_the_next_page(large, rounds, monkeypatch):
    monkeypatch.setattr(brackets, "PIECE", 1 << 19)
    monkeypatch.setattr(pages, "_LARGE_BYTES", large)
    monkeypatch.setattr(claims, "_ROUND_BYTES", 1 << 30)
    x, q = noise("f4", 1_200_003, kind="normal"), [0.2, 0.4, 0.5, 0.6, 0.8]
    with forced("bracket", 1 << 20):
        found = og.quantile(x, q, method="lower", threads=2)
    assert rounds == [3]
    np.testing.assert_array_equal(found, np.quantile(x, q, method="lower"))


def test_progress_adds_up_and_every_piece_is_offered_once(rounds):
    steps, offered = [], []
    shared = claims.Claims(PIECE, 1, steps.append)
    shared.run(lambda counter: offered.extend(range(*counter)), 23, 23 * 4 * PIECE - 9)
    assert offered == list(range(23))
    assert (len(steps), sum(steps)) == (5, 23 * 4 * PIECE - 9)


@pytest.mark.parametrize("dtype", ["f4", "i8", "i2", "u1"])
def test_a_long_whole_array_gives_what_the_planner_does(dtype, monkeypatch):
    x = noise(dtype, (3, 70_001), kind="normal").T
    holed = np.where(x > 1, np.nan, x).astype("f4")

    def results():
        options = {"memory": "1MiB", "threads": 2}
        summaries = [og.summarize(y, **options) for y in (x, holed, x[::2])]
        summaries.append(og.summarize(holed, nan_policy="propagate", **options))
        quantiles = [
            og.quantile(y, q, memory="4MiB", nan_policy=policy)
            for y in (x, holed)
            for q in (0.5, [0.9, 0.2])
            for policy in ("omit", "propagate")
        ]
        with pytest.raises(ValueError, match="NaN"):
            og.median(holed, nan_policy="raise")
        return summaries, [(type(y), y.dtype, y.tobytes()) for y in quantiles]

    monkeypatch.setattr(small, "MOST", 1 << 12)
    found = results()
    monkeypatch.setattr(small, "MOST", 0)
    assert found == results()
