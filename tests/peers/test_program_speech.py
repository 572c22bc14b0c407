"""The speech program, and the reader of its manifests, give the same under DALI and ogive."""

import json

import numpy as np
import pytest
from nvidia import dali as theirs
from programs import speech as program
from scipy.stats import ks_2samp

from ogive.compat import dali as ours

each_source = pytest.mark.parametrize("kind", ["files", "manifest"])


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    program.generate(folder := tmp_path_factory.mktemp("speech"))
    return folder


def epoch(loader):
    return [{name: x.numpy().copy() for name, x in batch.items()} for (batch,) in loader]


@each_source
def test_validation_has_the_same_values(folder, kind):
    loaders = [program.loader(dali, folder, kind, training=False) for dali in (ours, theirs)]
    for _ in range(2):
        for found, expected in zip(*map(epoch, loaders), strict=True):
            for name, values in expected.items():
                np.testing.assert_allclose(found[name], values, atol=2e-3, strict=True)


def draws(loader):
    """Return each clip's length, its first masked band, and the median of its low bands."""
    rows = np.empty((30, program.CLIPS, 3))
    for row in rows:
        numbers = []
        for batch in epoch(loader):
            assert batch["features"].shape[2] % program.ALIGN == 0
            for x, (number,), (_, frames) in zip(*batch.values(), strict=True):
                (masked,) = np.nonzero(~x.any(axis=1))
                assert len(masked) == 6
                assert not x[:, frames:].any()
                row[number] = frames, masked[0], np.median(x[:40, :frames])
                numbers.append(number)
        assert sorted(numbers) == list(range(program.CLIPS))
    return rows.reshape(-1, 3)


@each_source
def test_training_has_the_same_distributions(folder, kind):
    found, expected = (draws(program.loader(dali, folder, kind, True)) for dali in (ours, theirs))
    assert ks_2samp(found, expected).pvalue.min() > 1e-3


@pytest.mark.parametrize("dtype", ["FLOAT", "INT16", "INT32"])
@pytest.mark.parametrize(
    "arguments",
    [{}, {"downmix": False, "read_text": False}, {"min_duration": 0.25, "max_duration": 0.75}],
)
def test_the_reader_has_the_same_values(folder, dtype, arguments):
    rng = np.random.default_rng(0)
    entries = [json.loads(x) for x in (folder / "manifest.json").read_text().splitlines()]
    parts = [x | {"offset": rng.random() / 2, "duration": rng.random()} for x in entries * 3]
    bare = {"audio_filepath": entries[0]["audio_filepath"], "text": "é語"}
    (folder / "parts.json").write_text("\n".join(map(json.dumps, [bare, *parts])))
    paths = [f"{folder}/{name}.json" for name in ("manifest", "parts")]

    def outputs(dali):
        with (pipeline := dali.Pipeline(50, 2, None)):
            form = {"dtype": getattr(dali.types, dtype), "read_idxs": True, **arguments}
            pipeline.set_outputs(*dali.fn.readers.nemo_asr(manifest_filepaths=paths, **form))
        return [np.array(x) for batch in pipeline.run() for x in batch]

    for found, expected in zip(outputs(ours), outputs(theirs), strict=True):
        np.testing.assert_array_equal(found, expected, strict=True)
