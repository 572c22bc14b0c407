"""Conditionals agree with DALI itself. Run it with `make test-peers`."""

import os

import numpy as np
import pytest
from nvidia import dali
from random_conditionals import outputs_under, program

from ogive.compat import dali as stand_in

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")


@pytest.mark.parametrize("seed", range(int(os.environ.get("ROUNDS", 30))))
def test_random_programs(seed, tmp_path):
    run, inputs = program(seed, tmp_path, beyond_dali=False)
    assert outputs_under(stand_in, run, inputs) == outputs_under(dali, run, inputs)


def calls_seen(package):
    seen = []

    def watched(name, x):
        def note(samples):
            seen.append((name, [int(sample) for sample in samples]))
            return samples

        return package.fn.python_function(x, function=note, batch_processing=True)

    @package.pipeline_def(enable_conditionals=True, prefetch_queue_depth=1)
    def graph():
        x = package.fn.external_source(lambda: list(map(np.array, range(6))))
        before = watched("before", x)
        if x > 1 and watched("right of and", x) < 5:
            x = watched("true", before)
        else:
            watched("unused", x)
        return x

    pipeline = graph(batch_size=6, num_threads=1, device_id=None)
    pipeline.run()
    return dict(seen)


def test_python_functions_see_the_same_samples():
    assert calls_seen(stand_in) == calls_seen(dali)


def test_a_filter_can_be_chosen_in_a_branch():
    def outputs(package):
        def run(x, pick):
            kind = package.types.INTERP_LINEAR
            if pick:
                kind = package.types.INTERP_NN
            x = package.fn.reshape(x, layout="HWC")
            return (package.fn.resize(x, size=[1, 4], interp_type=kind),)

        return outputs_under(package, run, [[np.uint8([[[0], [80]]])] * 2, [0, 1]])

    assert outputs(stand_in) == outputs(dali)


def unset(x):
    if x > 1:
        y = x
    return (y,)


def unlike_dtypes(x):
    if x > 1:
        x = x * 0.5
    return (x,)


def unlike_structures(x):
    result = (x,)
    if x > 1:
        result = x, x
    return result


def strings(x):
    name = "cpu"
    if x > 1:
        name = "gpu"
    return (x + len(name),)


def integers_in_and(x):
    return (x and x,)


def loop(x):
    while x > 1:
        x = x - 1
    return (x,)


@pytest.mark.parametrize("package", [dali, stand_in])
@pytest.mark.parametrize(
    ("run", "error"),
    [
        (unset, RuntimeError),
        (unlike_dtypes, RuntimeError),
        (unlike_structures, ValueError),
        (strings, TypeError),
        (loop, TypeError),
        (integers_in_and, RuntimeError),
    ],
)
def test_both_refuse_with_one_class(package, run, error):
    with pytest.raises(error):
        outputs_under(package, run, [np.arange(4, dtype="i4")])
