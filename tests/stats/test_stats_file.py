"""`Stats` as a value and as a file."""

import copy
import dataclasses
import json
import os
import pickle
import stat
import subprocess
import sys
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

import ogive as og

SAMPLE = Path(__file__).parents[1] / "data" / "stats-format-1.json"
BYTES = np.arange(24, dtype=np.uint8).reshape(2, 4, 3)
NO_BLUE = np.array([True, True, False])
PICK = {"quantiles": [0.5, 0.1], "method": "lower"}
CASES = {
    "scalars": (BYTES, {}),
    "channels": (BYTES, {"per": 2, "quantiles": [0.5], "histogram": True, "ddof": 1}),
    "two axes": (BYTES, {"per": (0, 2), "histogram": True, **PICK}),
    "keepdims": (BYTES, {"keepdims": True, "ddof": 0.5}),
    "an empty slice": (BYTES, {"per": 2, "where": NO_BLUE, "histogram": True, **PICK}),
    "no values": (BYTES[:0], {"histogram": True, **PICK}),
    "no slices": (BYTES[:0], {"per": 0, "histogram": True, **PICK}),
    "no slices, first axis": (BYTES[:0], {"per": (0, 2), "histogram": True, **PICK}),
    "no slices, last axis": (BYTES[:, :0], {"per": (0, 1), "histogram": True}),
    "skew and kurtosis": (BYTES, {"per": 2, "where": NO_BLUE, "moments": 4}),
    "bool": (BYTES > 3, PICK),
    "int64": (np.array([2**62 + 1, -(2**63), 2**63 - 1]), PICK),
    "uint64": (np.array([2**64 - 1, 2**63 + 1], np.uint64), PICK),
    "abs": (np.array([-128, 1], np.int8), {"abs": True, **PICK}),
    "float16": (np.array([0.1, 65504], np.float16), {"quantiles": [0.3]}),
    "bfloat16": (np.array([0.1, 3e38]).astype(ml_dtypes.bfloat16), PICK),
    "infinite": (np.array([1, np.inf]), {"quantiles": [0, 1]}),
    "all kinds": (np.array([-np.inf, np.nan, np.inf]), {"quantiles": [0.5]}),
}


def arrays(stats):
    return [x for x in [*vars(stats).values(), *(stats.histogram or ())] if hasattr(x, "shape")]


def assert_identical(actual, expected):
    assert actual == expected
    for got, wanted in zip(arrays(actual), arrays(expected), strict=True):
        assert type(got) is type(wanted)
        np.testing.assert_array_equal(got, wanted, strict=True)
        assert not (isinstance(got, np.ndarray) and got.flags.writeable)


@pytest.fixture
def stats():
    return og.Stats.load(SAMPLE)


@pytest.mark.parametrize("case", CASES)
def test_a_file_is_strict_json_that_loads_back_identical(case, tmp_path):
    data, options = CASES[case]
    stats = og.summarize(data, **options)
    stats.save(path := tmp_path / "stats.json")
    content = json.loads(path.read_text("ascii"), parse_constant=pytest.fail)
    assert content == stats.to_dict()
    optional = [field.name for field in dataclasses.fields(stats) if field.default is None]
    written = [x for x, value in vars(stats).items() if value is not None or x not in optional]
    assert list(content) == ["format", *written]
    assert_identical(og.Stats.load(path), stats)
    assert_identical(og.Stats.from_dict(content), stats)


def test_unit_results_load_as_floats(tmp_path):
    np.save(tmp_path / "a.npy", BYTES)
    stats = og.summarize(og.open(tmp_path, unit=True), **PICK)
    assert stats.max == 23 / 255
    assert_identical(og.Stats.from_dict(stats.to_dict()), stats)


def test_format_1_loads_whole(stats):
    assert stats.to_dict() == json.loads(SAMPLE.read_text())
    assert stats.count.tolist() == [4, 2, 0]
    np.testing.assert_array_equal(stats.max, np.float32([4, np.inf, np.nan]), strict=True)
    assert stats.quantile(0.5)[0] == 2.5
    assert stats.histogram.counts.sum(-1).tolist() == [4, 1, 0]
    assert (stats.skipped, stats.dtype, stats.ddof) == (("data/broken.npy",), "float32", 1)


@pytest.mark.parametrize(
    "clone", [copy.copy, copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))]
)
def test_copies_are_identical_and_frozen(stats, clone):
    assert_identical(clone(stats), stats)
    with pytest.raises(dataclasses.FrozenInstanceError):
        clone(stats).mean = 0


def test_any_field_can_make_stats_unequal(stats):
    other_bins = og.Histogram(stats.histogram.counts + 1, stats.histogram.edges)
    changes = [{"mean": stats.mean + 1}, {"mean": stats.mean[None]}, {"method": "hazen"}]
    changes += [{"histogram": None}, {"histogram": other_bins}, {"skipped": ()}]
    assert all(dataclasses.replace(stats, **change) != stats for change in changes)
    assert stats != stats.to_dict()


@pytest.mark.parametrize("asked", [0.1, np.float32(0.1), 3 * 0.1 - 0.2])
@pytest.mark.parametrize("wanted", [0.1, np.float32(0.1)])
def test_a_level_matches_however_it_was_rounded(asked, wanted):
    stats = og.summarize(BYTES, quantiles=[0.75, float(asked)])
    assert stats.quantile(wanted) == stats.quantiles[1]
    assert stats.quantile([wanted, 0.75]).tolist() == stats.quantiles[::-1].tolist()


def test_a_level_that_was_not_asked_is_refused():
    stats = og.summarize(BYTES, quantiles=[0.5, 0.99999999])
    for wanted in 1, 0.5000001, float("nan"), 1e300:
        with pytest.raises(ValueError, match=r"were 0\.5, 0\.99999999\."):
            stats.quantile(wanted)
    with pytest.raises(og.OgiveError, match="none was asked for"):
        og.summarize(BYTES).quantile(0.5)
    with pytest.raises(TypeError, match="a number"):
        stats.quantile("0.5")


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"format": 3}, "format 3.*upgrade"),
        ({"format": "1"}, "not a Stats file"),
        ({"mean": [1, 2]}, '"mean"'),
        ({"mean": [1, None, 2]}, '"mean"'),
        ({"min": [1, "low", 2]}, '"min"'),
        ({"min": [1, 1e300, 2]}, '"min"'),
        ({"count": [1.5, 2, 3]}, '"count"'),
        ({"count": [2**64, 2, 3]}, '"count"'),
        ({"count": {"shape": [10**9]}}, '"count"'),
        ({"q": 0.5}, '"q"'),
        ({"quantiles": []}, '"quantiles"'),
        ({"histogram": {}}, '"histogram"'),
        ({"dtype": ["float32"]}, '"dtype"'),
        ({"method": "best"}, '"method"'),
        ({"skipped": "a.png"}, '"skipped"'),
    ],
)
def test_wrong_content_is_named(stats, tmp_path, change, reason):
    (path := tmp_path / "odd.json").write_text(json.dumps(stats.to_dict() | change))
    with pytest.raises(og.OgiveError, match=rf"odd\.json.*{reason}"):
        og.Stats.load(path)


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        (b"[1, 2]", "not a Stats file"),
        (b'{"format": 1}', 'no "count"'),
        (b'{"format": 1, "count": [4', "truncated"),
        (b"", "truncated"),
        (b"\x89PNG\r\n", "not JSON"),
        pytest.param(b"[" * 100_000, "not JSON", id="deep"),
    ],
)
def test_other_files_are_refused(tmp_path, content, reason):
    (path := tmp_path / "odd.json").write_bytes(content)
    with pytest.raises(og.OgiveError, match=reason):
        og.Stats.load(path)


def test_missing_places_are_named(stats, tmp_path):
    with pytest.raises(FileNotFoundError, match=r"gone\.json") as caught:
        og.Stats.load(tmp_path / "gone.json")
    assert isinstance(caught.value, og.OgiveError)
    for path in tmp_path / "gone" / "stats.json", tmp_path, f"{tmp_path}/new/":
        with pytest.raises(og.OgiveError, match=r"cannot write .*folder"):
            stats.save(path)
    assert not os.listdir(tmp_path)


def test_saving_keeps_permissions_and_links(stats, tmp_path):
    (plain := tmp_path / "plain").touch()
    stats.save(path := tmp_path / "stats.json")
    assert path.stat().st_mode == plain.stat().st_mode
    plain.chmod(0o640)
    (link := tmp_path / "link.json").symlink_to(plain)
    stats.save(link)
    assert link.is_symlink()
    assert stat.S_IMODE(plain.stat().st_mode) == 0o640
    assert og.Stats.load(plain) == stats
    assert len(os.listdir(tmp_path)) == 3


@pytest.mark.parametrize("fault", [OSError(28, "No space left on device"), KeyboardInterrupt()])
def test_a_failed_save_leaves_the_old_file_and_no_other(stats, tmp_path, monkeypatch, fault):
    def fail(_):
        raise fault

    (path := tmp_path / "stats.json").write_text("old")
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(type(fault)):
        stats.save(path)
    assert (os.listdir(tmp_path), path.read_text()) == (["stats.json"], "old")


def test_saving_to_stdout_continues_a_redirected_file(tmp_path):
    code = (
        "import sys, ogive; print('before');"
        "ogive.Stats.load(sys.argv[1]).save('/dev/stdout'); print('after')"
    )
    with (log := tmp_path / "log").open("w") as stdout:
        subprocess.run([sys.executable, "-c", code, SAMPLE], stdout=stdout, check=True)
    assert log.read_text() == f"before\n{SAMPLE.read_text()}after\n"


def test_loading_and_printing_need_no_compiler_and_no_unicode():
    code = (
        "import sys, ogive; stats = ogive.Stats.load(sys.argv[1]); print(stats);"
        "stats._repr_html_(); sys.exit('llvmlite' in sys.modules)"
    )
    env = os.environ | {"PYTHONIOENCODING": "ascii"}
    assert b"###" in subprocess.check_output([sys.executable, "-c", code, SAMPLE], env=env)


def test_a_file_of_format_2():
    stats = og.summarize([[0, 1], [2, 5], [2, 2]], per=1, histogram=[0, 1, 2])
    sample = SAMPLE.with_name("stats-format-2.json")
    assert og.Stats.load(sample) == stats
    assert json.loads(sample.read_text()) == stats.to_dict()
