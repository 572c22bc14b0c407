"""Broken files, exceptions in users' code, and the threads that a pipeline uses."""

import concurrent.futures.thread
import subprocess
import sys
import threading

import numpy as np
import pytest
from graphs import samples, training

import ogive as og
from ogive import fn
from ogive.core import pool


def damage(photos):
    """Break files in each way that is found at another moment, and return their paths."""
    cut, text, png = (photos / x for x in ("class 1/é01.JPG", "class 2/é02.JPG", "class 0/é15.png"))
    cut.write_bytes(cut.read_bytes()[:-200])
    text.write_text("<html>")
    png.write_bytes(png.read_bytes()[:-20])
    (gone := photos / "class 0/é03.JPG").unlink()
    gone.symlink_to("nowhere")
    return sorted(map(str, (cut, text, png, gone)))


@pytest.mark.parametrize("size", [1, 4, 32])
def test_skipping_leaves_the_other_samples_as_they_were(photos, size, caplog):
    sound = training(photos, batch_size=size)
    expected = [samples(sound) for _ in range(2)]
    broken = damage(photos)
    pipeline = training(photos, batch_size=size, on_error="skip")
    for whole in expected:
        found = samples(pipeline)
        assert len(found) == 19
        assert found == [sample for sample in whole if sample in found]
    assert sorted(pipeline.skipped) == broken
    assert sum("skipped" in line for line in caplog.messages) == 4


def test_a_broken_file_is_named_and_the_run_can_go_on(photos):
    broken, pipeline, named = damage(photos), training(photos, batch_size=1), []
    for _ in range(23):
        try:
            pipeline.run()
        except og.OgiveError as error:
            named.append(str(error))
    assert sorted(x.split("cannot read ")[1].split(": ")[0] for x in named) == broken
    assert {x.split(":")[0] for x in named} == {"readers.file", "decoders.image"}


def test_an_error_names_the_operator_the_sample_and_its_file(photos):
    @og.pipeline_def(batch_size=8)
    def cropped():
        return fn.crop(fn.decoders.image(fn.readers.file(file_root=photos)[0]), crop=[20, 30])

    with pytest.raises(ValueError, match=r"crop: sample 4 \(.*é12.JPG\): Slice can't be placed"):
        cropped().run()


def test_a_wrong_argument_is_found_as_the_graph_is_built(photos):
    @og.pipeline_def(batch_size=8)
    def erased():
        images = fn.resize(fn.decoders.image(fn.readers.file(file_root=photos)[0]), size=9)
        return fn.erase(images, anchor=[1], shape=[1], axis_names="D")

    with pytest.raises(ValueError, match=r"erase: axis_names 'D' .* layout 'HWC'"):
        erased()


@og.pipeline_def(batch_size=4, threads=2)
def mapped(function, **options):
    return fn.python_function(
        fn.external_source(range(8), batch=False), function=function, **options
    )


def test_python_functions_run_on_the_pool():
    meeting = threading.Barrier(2, timeout=20)
    found = [x.numpy().tolist() for (x,) in mapped(lambda x: x + 0 * meeting.wait())]
    assert found == [[0, 1, 2, 3], [4, 5, 6, 7]]


def test_a_python_functions_exception_reaches_the_caller():
    pipeline = mapped(lambda x: {0: x, 1: x, 2: x, 3: x, 4: x}[int(x)])
    pipeline.run()
    with pytest.raises(KeyError, match="in python_function, sample 1"):
        pipeline.run()
    with pytest.raises(RuntimeError, match="StopIteration"):
        list(mapped(lambda x: next(iter(()))))
    with pytest.raises(SystemExit):
        mapped(sys.exit).run()


def test_python_functions_of_batches_and_with_several_outputs():
    pipeline = mapped(
        lambda xs: (xs[::-1], [np.ones((1, 2))] * 4),
        batch_processing=True,
        num_outputs=2,
        output_layouts=["", "HW"],
    )
    first, second = pipeline.run()
    assert (first.numpy().tolist(), second.layout) == ([3, 2, 1, 0], "HW")
    for function, options in [
        (lambda x: None, {}),
        (lambda x: (x, x), {}),
        (lambda x: x, {"num_outputs": 2}),
        (lambda xs: xs[1:], {"batch_processing": True}),
    ]:
        with pytest.raises(og.OgiveError, match="python_function: function "):
            mapped(function, **options).run()


def test_a_python_function_may_change_its_input():
    data = np.zeros((1, 2, 3))

    @og.pipeline_def(batch_size=2)
    def both():
        x = fn.external_source(data)
        return fn.python_function(x, function=lambda a: np.add(a, 1, out=a)), x

    changed, kept = both().run()
    assert (changed.numpy().sum(), kept.numpy().sum(), data.sum()) == (6, 0, 0)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "give batch_size"),
        ({"batch_size": 0}, "batch_size must be from 1"),
        ({"batch_size": 1, "threads": 0}, "threads must be"),
        ({"batch_size": 1, "on_error": "ignore"}, "raise, skip"),
        ({"batch_size": 1, "device": "tpu"}, "device must be"),
        ({"batch_size": 1, "num_threads": 2}, "no option 'num_threads'"),
    ],
)
def test_wrong_options(options, message):
    with pytest.raises(og.OgiveError, match=message):
        og.pipeline_def(**options)(lambda: fn.random.coin_flip())()


def test_python_cannot_branch_on_an_output():
    with pytest.raises(TypeError, match="cannot branch"):
        og.pipeline_def(lambda: 1 if fn.random.coin_flip() else 2, batch_size=1)()


PROCESS = """
import os, threading, time
import ogive as og

@og.pipeline_def(batch_size=8, threads=3)
def noise():
    return og.fn.random.uniform(shape=[100_000])

pipeline = noise()
pipeline.run()
assert threading.active_count() > 1
expected = noise(prefetch=0, threads=1)
second = [expected.run()[0].numpy() for _ in range(2)][1]
if not (child := os.fork()):
    os._exit(0 if (pipeline.run()[0].numpy() == second).all() else 1)
assert os.waitpid(child, 0)[1] == 0
del pipeline
deadline = time.monotonic() + 30
while threading.active_count() > 1 and time.monotonic() < deadline:
    time.sleep(0.01)
assert threading.active_count() == 1, threading.enumerate()
alive_at_exit = noise()
alive_at_exit.run()
print("right")
"""


def test_a_pipeline_survives_a_fork_and_leaves_no_thread():
    done = subprocess.run(
        [sys.executable, "-W", "ignore", "-c", PROCESS], capture_output=True, text=True, timeout=120
    )
    assert (done.stdout, done.stderr, done.returncode) == ("right\n", "", 0)


def test_collecting_a_pipeline_takes_no_lock():
    """The collector may run while this thread holds one of them."""
    pipeline = mapped(abs)
    pipeline.run()
    with concurrent.futures.thread._global_shutdown_lock, pool._pool._lock:
        del pipeline
    assert mapped(abs).run()[0].numpy().tolist() == [0, 1, 2, 3]
