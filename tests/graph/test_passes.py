"""Threads run each job of a pass exactly once, however the jobs are handed out."""

from io import BytesIO

import numpy as np
import pytest
from PIL import Image

import ogive as og
from ogive import fn
from ogive.core import pool
from ogive.core.dtypes import UINT8
from ogive.fn._filling import filled
from ogive.graph import passes
from ogive.graph.lazy import Lazy
from ogive.graph.run import Run, running
from ogive.kernels.stages.jobs import Jobs

rng = np.random.default_rng(0)
IMAGES = [rng.integers(0, 256, (20 + i, 40 - i, 3), np.uint8) for i in range(23)]


@pytest.fixture(autouse=True)
def _small_jobs(monkeypatch):
    monkeypatch.setattr(passes, "LEAST_JOB", 4000)
    monkeypatch.setattr(pool, "default_threads", lambda: 8)


def run(graph, samples, threads):
    @og.pipeline_def(batch_size=len(samples), threads=threads, prefetch=0)
    def pipeline():
        return graph(fn.external_source(lambda: samples))

    return pipeline().run()


def side_by_side(x):
    return fn.cat(fn.flip(x), x, axis=1)


def png(pixels):
    Image.fromarray(pixels).save(file := BytesIO(), "PNG")
    return np.frombuffer(file.getvalue(), np.uint8)


@pytest.mark.parametrize("turn", [1, 30_000, 1 << 30])
@pytest.mark.parametrize("threads", [1, 3, 64])
def test_kernels_claim_every_job(monkeypatch, threads, turn):
    monkeypatch.setattr(passes, "_MOST_IN_A_TURN", turn)
    images = [x + np.uint8(threads + turn % 7) for x in IMAGES]
    (found,) = run(side_by_side, images, threads)
    for x, own in zip(images, found, strict=True):
        assert np.array_equal(own, np.hstack([x[:, ::-1], x]))


@pytest.mark.parametrize("threads", [1, 3])
def test_a_decoder_keeps_its_place_in_the_buffer(threads):
    """The second decoder is planned after kernels that have freed a place, but runs before them."""

    def graph(files):
        turned = fn.flip(fn.decoders.image(files), horizontal=0, vertical=1)
        return fn.cat(side_by_side(fn.decoders.image(files)), turned, axis=1)

    (found,) = run(graph, list(map(png, IMAGES)), threads)
    for x, own in zip(IMAGES, found, strict=True):
        assert np.array_equal(own, np.hstack([x[:, ::-1], x, x[::-1]]))


def test_only_python_gets_more_threads_than_there_are_cores(monkeypatch):
    asked, share = [], passes.share
    monkeypatch.setattr(passes, "share", lambda *given: asked.append(given[2]) or share(*given))
    run(side_by_side, IMAGES, 12)
    run(fn.decoders.image, list(map(png, IMAGES)), 12)
    assert asked == [8, 12]


def test_an_interrupt_comes_between_turns_and_leaves_no_job_to_claim(monkeypatch):
    monkeypatch.setattr(passes, "_MOST_IN_A_TURN", 30_000)
    claim, seen = Jobs.claim, []

    def interrupted(jobs, buffer):
        claim(jobs, buffer)
        seen.append((jobs, jobs.all_claimed))
        raise KeyboardInterrupt

    monkeypatch.setattr(Jobs, "claim", interrupted)
    with pytest.raises(KeyboardInterrupt):
        run(side_by_side, IMAGES, 1)
    [(jobs, finished)] = seen
    assert not finished
    assert jobs.all_claimed


@pytest.mark.parametrize("threads", [1, 2, 64])
@pytest.mark.parametrize("after", [lambda x: x, side_by_side])
def test_the_first_broken_sample_is_named(threads, after):
    files = list(map(png, IMAGES))
    for i in 6, 7, 20:
        files[i] = files[i].copy()
        files[i][200:300] = 0
    with pytest.raises(og.OgiveError, match=r"decoders\.image: .*sample 6\b"):
        run(lambda x: after(fn.decoders.image(x)), files, threads)


def test_a_pass_inside_another_has_a_buffer_of_its_own():
    values = rng.integers(0, 256, (4, 400, 400), np.uint8)

    def fill(index, out):
        out[...] = values[index]
        run(side_by_side, [np.zeros((400, 134, 3), np.uint8)], 1)

    with running(Run(np.arange(4), threads=1)):
        x = Lazy.of(filled("test", UINT8, np.full((4, 2), 400), fill, np.zeros(4, np.int64)))
        assert np.array_equal(x._replace(whole=None).batch().numpy(), values)


def test_a_cancelled_pass_begins_no_further_sample(monkeypatch):
    """Ctrl-C cancels a pass from the main thread, while others are in the middle of a turn."""
    take_turn, written = passes.Pass.take_turn, []

    def noted(self, jobs, buffer):
        written.append(self)
        take_turn(self, jobs, buffer)

    def fill(index, out):
        written.append(index)
        written[0].cancel()

    monkeypatch.setattr(passes.Pass, "take_turn", noted)
    with running(Run(np.arange(9), threads=1)):
        filled("test", UINT8, np.full((9, 1), 5000), fill, np.zeros(9, np.int64)).memory()
    assert written[1:] == [0]
