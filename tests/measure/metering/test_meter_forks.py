"""A forked child gets a meter that is whole, whatever its parent's threads were doing."""

import os
import signal
import threading
import traceback
from contextlib import contextmanager

import numpy as np
import pytest
import torch
from oracles import noise

import ogive as og
from ogive.core.locks import cached_property, fork_safe_lock
from ogive.inputs import store
from ogive.kernels.paged import Paged

# Python 3.12 warns of any fork beside threads.
pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")

OPTIONS = {"per": 1, "quantiles": [0.3], "method": "lower", "memory": "1MiB"}


def forked(work):
    """Start `work` in a child, and return a function that waits for it to succeed."""
    if not (child := os.fork()):
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        signal.alarm(60)
        try:
            work()
            os._exit(0)
        except BaseException:
            traceback.print_exc()
        finally:
            os._exit(1)

    def wait():
        assert os.waitpid(child, 0)[1] == 0

    return wait


@contextmanager
def paused(call, owner, name):
    """Run `call` on another thread, which waits after its first use of a method."""
    reached, resume, method = threading.Event(), threading.Event(), getattr(owner, name)

    def pausing(*args):
        result = method(*args)
        if not reached.is_set():
            reached.set()
            resume.wait()
        return result

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(owner, name, pausing)
        (thread := threading.Thread(target=call)).start()
        try:
            assert reached.wait(60)
            yield
        finally:
            resume.set()
            thread.join()


def check(stats, *batches):
    x = np.concatenate(batches)
    np.testing.assert_array_equal(stats.count, len(x))
    np.testing.assert_array_equal(stats.quantiles, np.quantile(x, [0.3], 0, method="lower"))


@pytest.mark.parametrize("dtype", ["f4", "f2"])
def test_a_fork_while_an_update_spills(dtype):
    x = noise(dtype, (1500, 400), kind="normal")
    # Three batches of float32 fit only if the child takes back the room of the one cut short.
    meter = og.Meter(**OPTIONS, disk=3 * x.nbytes - (1 << 19) + (1 << 16))
    meter.update(x)

    def child():
        check(meter.compute(), x)
        meter.update(x + 1)
        meter.update(x + 2)
        check(meter.compute(), x, x + 1, x + 2)

    with paused(lambda: meter.update(x - 1), store._File, "move"):
        forked(child)()
    check(meter.compute(), x, x - 1)


def test_a_fork_while_counters_are_compacted():
    x, meter = noise("i1", (300, 1000), kind="normal"), og.Meter(**OPTIONS)
    meter.update(x)

    def child():
        meter.update(x + 1)
        check(meter.compute(), x, x + 1)

    with paused(lambda: meter.update(x - 1), Paged, "packed"):
        forked(child)()
    check(meter.compute(), x, x - 1)


@pytest.mark.parametrize("dtype", ["f4", "f2"])
@pytest.mark.parametrize("first", ["parent", "child"])
def test_neither_process_spoils_the_others_spilled_values(dtype, first):
    x, meter = noise(dtype, (1500, 400), kind="normal"), og.Meter(**OPTIONS, nan_policy="raise")
    meter.update(x)
    receive, send = os.pipe()

    def change():
        with pytest.raises(ValueError, match="NaN"):
            meter.update(x * np.nan)
        meter.update(x + 1)
        check(meter.compute(), x, x + 1)
        meter.reset()
        os.write(send, b"done")

    def read():
        os.read(receive, 4)
        check(meter.compute(), x)

    wait = forked(read if first == "parent" else change)
    if first == "parent":
        change()
    wait()
    if first == "child":
        read()
    os.close(receive)
    os.close(send)


def test_a_fork_inside_a_hook_of_watch():
    model, x = torch.nn.Identity(), torch.from_numpy(noise("f4", (1500, 400), kind="normal"))

    def child():
        model(x[:9])
        check(watched.compute()[""], x, x[:9])

    with og.torch.watch(model, **OPTIONS) as watched:
        model(x)
        with paused(lambda: model(x), store._File, "move"):
            forked(child)()


def test_the_thread_that_forks_keeps_its_lock():
    lock = fork_safe_lock()
    with lock:
        forked(lock.release)()


def test_a_fork_inside_a_cached_property():
    class Cached:
        def find(self):
            return 7

        @cached_property
        def value(self):
            return self.find()

    def child():
        assert Cached().value == 7

    with paused(lambda: Cached().value, Cached, "find"):
        forked(child)()
