"""Pipelines and batches as the data of `summarize`, and its result as their `stats`."""

import numpy as np
import pytest
from graphs import samples, training

import ogive as og
from ogive import fn


def test_a_pipeline_is_measured_over_its_epoch_and_not_advanced(photos):
    pipeline, twin = training(photos), training(photos)
    pipeline.reset(), list(pipeline), list(twin), pipeline.run()
    stats = og.summarize(pipeline, per="C", quantiles=[0.1, 0.5], method="lower")
    batches = list(twin)
    values = np.concatenate([images.numpy() for images, _ in batches]).astype(np.float64)
    np.testing.assert_allclose(stats.std, values.std(axis=(0, 2, 3)), rtol=1e-12)
    np.testing.assert_array_equal(
        stats.quantiles, np.quantile(values, [0.1, 0.5], (0, 2, 3), method="lower")
    )
    assert samples(pipeline) == samples(batches[1:])


@pytest.mark.parametrize("unit", [False, True])
@pytest.mark.parametrize("dtype", ["uint8", "float32"])
def test_a_folders_stats_normalise_it(photos, unit, dtype):
    (broken := photos / "class 0" / "broken.png").write_text("no")

    @og.pipeline_def(batch_size=5, on_error="skip")
    def normalized(stats):
        images = fn.decoders.image(fn.readers.file(file_root=photos)[0], dtype=dtype)
        return fn.crop_mirror_normalize(images, stats=stats)

    before = og.summarize(og.open(photos, unit=unit, on_error="skip"), per="C")
    after = og.summarize(normalized(before), per="C")
    np.testing.assert_allclose([after.mean, after.std], [[0] * 3, [1] * 3], atol=1e-6)
    assert after.skipped == (str(broken),)


def test_an_epoch_without_batches_is_named(photos):
    with pytest.raises(og.OgiveError, match="summarize: a whole epoch gave no batch"):
        og.summarize(training(photos, batch_size=24, drop_last=True))


def test_an_external_source_is_read_once():
    @og.pipeline_def(batch_size=2)
    def doubled(source, **options):
        return fn.external_source(source, batch=False, **options) * 2.0

    assert og.median(doubled(np.float32([x, x]) for x in (1, 9, 2))) == 4
    with pytest.raises(og.OgiveError, match="has no end"):
        og.summarize(doubled([1], cycle="quiet"))


def test_a_batch_is_a_collection_of_its_samples():
    batch = og.Batch([np.float32([[1, 10]]), np.float32([[2, 20], [6, 30]])], layout="WC")
    meter = og.Meter(per=1)
    meter.update(batch)
    for stats in meter.compute(), *(og.summarize(x, per="C") for x in (batch, iter([batch]))):
        assert stats.mean.tolist() == [3, 20]
    with pytest.raises(og.OgiveError, match="layout is WC, not CW"):
        og.Meter(per="C", layout="CW").update(batch)
