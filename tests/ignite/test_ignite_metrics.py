"""`Average` beside Ignite's own and exact arithmetic; `Summary` beside NumPy."""

import ast
import copy
import importlib
import math
import pickle
import sys
from pathlib import Path

import ignite.metrics
import numpy as np
import pytest
import torch
from ignite.engine import Engine, Events
from ignite.exceptions import NotComputableError
from ignite.handlers import Checkpoint, DiskSaver
from numpy.testing import assert_allclose, assert_array_equal

import ogive as og
from ogive.ignite import Average, Summary

PER_RANK = "__metric_state_per_rank"
SAMPLES = Path(__file__).parents[1] / "data" / "ignite-format-1.txt"


def normal(*shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(0))


def fed(metric, outputs):
    for output in outputs:
        metric.update(output)
    return metric


def echo():
    return Engine(lambda _, batch: batch)


def with_specials(x):
    x[3, 0], x[0, 1], x[5, 2], x[6, 2], x[-1, -1] = math.nan, math.inf, math.inf, -math.inf, 3e38
    return x


OUTPUTS = {
    "floats": normal(3000).tolist(),
    "all kinds of number": [1, 2.5, True, np.float32(4), np.int64(5), torch.tensor(6)],
    "infinities": [1.0, math.inf, -math.inf],
    "0-d tensors": normal(9).requires_grad_().unbind(),
    "vectors": normal(9, 4).requires_grad_().unbind(),
    "uneven batches": [*normal(9, 4).split(4), torch.ones(0, 4), torch.ones(4, dtype=torch.int64)],
    "images": normal(9, 3, 2, 2).bfloat16().split(4),
    "broadcast": [1.0, normal(4), normal(2, 3, 1)],
    "large batches": with_specials(normal(300, 5001)).split(201),
    "large and narrow": [normal(200_000, 3)],
    "large images": [normal(11, 3, 65, 65), normal(11, 3, 65, 65).bfloat16()],
    "one large row": [normal(1, 1 << 17).requires_grad_()],
    "large and strided": [normal(4096, 128).T],
}


@pytest.mark.parametrize("name", OUTPUTS)
def test_average_equals_ignites(name):
    ours, theirs = (fed(kind(), OUTPUTS[name]) for kind in (Average, ignite.metrics.Average))
    close = {"rtol": 1e-13, "atol": 1e-13, "equal_nan": True}
    torch.testing.assert_close(ours.compute(), theirs.compute(), **close)
    torch.testing.assert_close(ours.accumulator, theirs.accumulator, **close | {"atol": 1e-10})
    assert ours.num_examples == theirs.num_examples
    assert not ours.compute().requires_grad


def test_numbers_are_summed_without_cancellation():
    assert fed(Average(), [1e16, *[1.0] * 4999, -1e16]).compute() == 4999 / 5001


def test_average_keeps_no_reference():
    x = torch.ones(3, dtype=torch.float64)
    average = fed(Average(), [x])
    x += 1
    average.compute().add_(1)
    assert average.compute().tolist() == [1, 1, 1]


@pytest.mark.parametrize("kind", [Average, Summary])
def test_errors_are_ignites(kind):
    for metric in kind(), fed(kind(), [torch.ones(0, 3)]):
        with pytest.raises(NotComputableError, match="at least one example") as caught:
            metric.compute()
        assert isinstance(caught.value, og.NotComputableError)
    with pytest.raises(TypeError, match=rf"{kind.__name__}\.update: .*tuple.*output_transform"):
        kind().update((normal(2), normal(2)))
    with pytest.raises(TypeError, match="callable"):
        kind(output_transform=1)
    kind().attach(engine := echo(), "x")
    with pytest.raises(TypeError, match="dict"):
        engine.run([{"y_pred": 1, "y": 2}])


def test_a_refused_shape_changes_nothing():
    average = fed(Average(), [torch.ones(3)])
    with pytest.raises(RuntimeError, match=r"Average.update: .*\(4,\).*\(3,\)"):
        average.update(torch.ones(2, 4))
    assert average.compute().tolist() == [1, 1, 1]


def test_the_result_lies_on_the_device():
    assert fed(Average(device="meta"), [1.0, normal(3), normal(2, 3)]).compute().is_meta
    assert fed(Summary(device="meta"), [normal(3)]).compute()["std"].is_meta


@pytest.mark.parametrize("usage", ["epoch_wise", "batch_wise", "running_batch_wise"])
def test_an_engine_cannot_tell_the_averages_apart(usage):
    logs = []
    for kind in Average, ignite.metrics.Average:
        engine, log = echo(), []
        loss, rows = kind(lambda x: x[0]), kind(output_transform=lambda x: x[1])
        loss.attach(engine, "loss", usage)
        (2 * (rows - loss) ** 2).sqrt()[1].attach(engine, "formula", usage)
        ignite.metrics.RunningAverage(kind(lambda x: x[0])).attach(engine, "running")
        engine.add_event_handler(
            Events.EPOCH_COMPLETED, lambda e, log=log: log.append(dict(e.state.metrics))
        )
        engine.run([(float(x.sum()), x) for x in normal(10, 3).split(4)], 2)
        logs.append(log)
    assert logs[0] == [pytest.approx(each, rel=1e-13) for each in logs[1]]


def test_summary_does_not_cancel():
    images = 1e9 + normal(24, 3, 8, 8).double()
    engine, summary = echo(), Summary(per="C", layout="NCHW", quantiles=[0.5], method="lower")
    summary.attach(engine, "pixels")
    (summary["max"] - summary["min"]).attach(engine, "range")
    metrics = engine.run(images.split(5), max_epochs=2).metrics
    channels = (images - 1e9).transpose(0, 1).reshape(3, -1).numpy()
    assert metrics["count"].tolist() == [24 * 64] * 3
    assert_allclose(metrics["mean"], 1e9 + channels.mean(1), rtol=1e-15)
    assert_allclose(metrics["pixels"]["std"], channels.std(1), rtol=1e-12)
    assert_array_equal(metrics["quantiles"][0] - 1e9, np.sort(channels)[:, 767])
    assert_array_equal(metrics["range"], np.ptp(channels, axis=1))


def test_summary_of_numbers():
    result = fed(Summary(histogram=True), [1, 2.0, np.float32(6)]).compute()
    assert (result["mean"], result["histogram"].sum()) == (3, 3)
    with pytest.raises(ValueError, match="Summary: quantiles must lie"):
        Summary(quantiles=[50])


def test_checkpoints_resume(tmp_path):
    def metrics():
        summary = Summary(per=1, quantiles=[0.5])
        return {"average": Average(), "formula": Average() + 1, "summary": summary}

    before, after, whole = metrics(), metrics(), metrics()
    first, second = normal(20, 3).split(10)
    for name in before:
        before[name].update(first)
    Checkpoint(before, DiskSaver(tmp_path))(echo())
    (path,) = tmp_path.iterdir()
    Checkpoint.load_objects(after, torch.load(path, weights_only=True))
    for name in before:
        wanted = fed(whole[name], [first, second]).compute()
        torch.testing.assert_close(fed(after[name], [second]).compute(), wanted)


def test_states_pass_to_and_from_ignites_average():
    ours, theirs = Average(), ignite.metrics.Average()
    ours.load_state_dict(fed(ignite.metrics.Average(), [1.0, 2.0]).state_dict())
    theirs.load_state_dict(fed(ours, [6.0]).state_dict())
    assert theirs.compute() == 3


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_copies_are_independent(clone):
    average, summary = fed(Average(), [1.0, 2.0]), fed(Summary(quantiles=[0.5]), [1.0, 2.0])
    assert fed(clone(average), [6.0]).compute() == 3
    assert fed(clone(summary), [6.0]).compute()["quantiles"] == 2
    assert average.compute() == summary.compute()["mean"] == 1.5


def test_format_1_loads_and_a_newer_one_is_refused():
    states = ast.literal_eval(SAMPLES.read_text())
    states["Average"]["accumulator"] = torch.tensor(states["Average"]["accumulator"]).double()
    average, summary = Average(), Summary(per=1, quantiles=[0.5])
    for metric in average, summary:
        name = type(metric).__name__
        assert metric.state_dict()[PER_RANK][0].keys() == states[name].keys()
        metric.load_state_dict({PER_RANK: [states[name]]})
        with pytest.raises(ValueError, match=rf"{name}\.load_state_dict: .*format 9.*upgrade"):
            metric.load_state_dict({PER_RANK: [states[name] | {"format": 9}]})
        with pytest.raises(ValueError, match="state_dict"):
            metric.load_state_dict({PER_RANK: [{}]})
    assert average.compute().tolist() == [3, 20]
    assert summary.compute()["quantiles"].tolist() == [[2, 20]]
    with pytest.raises(ValueError, match="format 2"):
        Average().__setstate__(average.__getstate__() | {"format": 2})


def test_a_missing_ignite_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "ignite.metrics", None)
    monkeypatch.delitem(sys.modules, "ogive.ignite")
    with pytest.raises(ImportError, match=r"\[ignite\]"):
        importlib.import_module("ogive.ignite")
