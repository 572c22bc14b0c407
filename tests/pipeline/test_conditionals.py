"""Python's conditionals on operators' outputs, with `enable_conditionals=True`."""

import functools
import itertools
import sys
from typing import NamedTuple

import numpy as np
import pytest
from graphs import samples
from random_conditionals import outputs_under, program

import ogive as og
from ogive import fn
from ogive.compat import dali
from ogive.kernels.compiler import machine

pytest.importorskip("malt")
conditional = og.pipeline_def(batch_size=6, enable_conditionals=True, prefetch=0)


def fed(values=range(6), **options):
    return fn.external_source(list(values), batch=False, **options)


def lists(graph, **options):
    return [[x.tolist() for x in batch] for batch in conditional(graph)(**options).run()]


@pytest.mark.parametrize("seed", [0, 1, 4, 9])
def test_random_programs_give_what_python_gives_for_each_sample(seed, tmp_path):
    run, inputs = program(seed, tmp_path)
    expected = [[x.tolist() for x in each] for each in zip(*map(run, *inputs), strict=True)]
    if seed % 2:
        assert outputs_under(dali, run, inputs) == expected
    else:
        assert lists(lambda: run(*map(fed, inputs)), batch_size=9) == expected


class Pair(NamedTuple):
    low: object
    high: object


class Base:
    def __call__(self, x, limit):
        return 100 if x > limit else 0


class Derived(Base):
    def __call__(self, x, limit):
        self.kept = 1
        if x == 0:
            self.kept = 2
        return super().__call__(x, limit) + self.kept


def test_structures_objects_and_partials():
    def graph():
        x, found = fed(), {"kind": "same"}
        if 1 < x < 4:
            pair, found["x"] = Pair(1, [x, 0.5]), True
        else:
            pair, found["x"] = Pair(2, [-x, 1]), False
        assert found["kind"] == "same"
        return pair.low, *pair.high, found["x"], functools.partial(Derived(), limit=3)(x)

    assert lists(graph) == [
        [2, 2, 1, 1, 2, 2],
        [0, -1, 2, 3, -4, -5],
        [1, 1, 0.5, 0.5, 1, 1],
        [False, False, True, True, False, False],
        [2, 1, 1, 1, 101, 101],
    ]


def continuing(x):
    total = 0
    for step in range(5):
        if x < step or step == 1:
            continue
        total += step
    return total


def leaving_loops(x):
    total = 0
    for step in range(4):
        if x == step + 2:
            break
        for other in (1, 4):
            if x == other + step:
                return total - 100
            total += other
    return total


def changing_in_place(x):
    array, items = np.array(1), [x]
    if x > 2:
        array += 4
        items += [x * 3]
    else:
        items += [x]
    return array + items[1]


def annotated_and_guarded(x):
    try:
        y: int = {}["y"]
    except KeyError as error:
        y = len(error.args)
    if (z := x + 1) > 2:
        y: int = 7
    return y + z


def decorated(x):
    @functools.wraps(abs)
    def inner(value):
        return -value if value > 2 else value

    return inner(x)


def assigning_in_and(x):
    if (step := 3) > 2 and step < 5:
        x = x + step
    return x


def replacing_items(x):
    items, options = [1, 2, 3], {"a": 10, "b": 20}
    if x > 2:
        items[-1], items[0] = 7, 4
        options.update(a=30)
    else:
        items.reverse()
    if x > 4:
        options |= {"b": 50}
    return items[0] * items[2] + options["a"] + options["b"]


def chained(x):
    limits = iter([1, 3, 9, 9])
    return 0 < next(limits) < x <= next(limits)


def read_by_a_lambda(x):
    y, readers = 1, [lambda rows: y + rows]
    if x > 2:
        rows = [[0, 1]]
        if x > 4:
            rows[0][-1] = 2
        y = 4 + rows[0][1]
    return readers[0](0)


def read_after_an_exception(x):
    y = 0
    try:
        if x > 1:
            y = 1
        int("no number")
        y = 2
    except ValueError:
        pass
    return y


def assigning_in_while(x):
    steps = iter([1, 2, 0])
    while step := next(steps):
        x = x + step
    return x


def returning_before_setting(x):
    if x > 1:
        if x == 4:
            return -x
        y = x + 3
    else:
        y = x
    return y + 1


def returning_from_try(x):
    try:
        if x is not None:
            return x
    except KeyError:
        pass
    else:
        raise AssertionError


@pytest.mark.parametrize(
    "function",
    [
        continuing,
        leaving_loops,
        changing_in_place,
        annotated_and_guarded,
        decorated,
        assigning_in_and,
        replacing_items,
        chained,
        read_by_a_lambda,
        read_after_an_exception,
        assigning_in_while,
        returning_before_setting,
        returning_from_try,
    ],
)
def test_other_syntax_means_what_it_does_in_python(function):
    assert lists(lambda: function(fed())) == [[function(x) for x in range(6)]]


def test_callbacks_stay_as_they_are_written():
    def graph():
        def source():
            yield np.arange(6)

        def callback(x):
            assert "ag__" not in callback.__code__.co_freevars
            return x * 2 if x > 3 else x

        def helper(x):
            return x if x > 1 else x + 10

        return helper(fn.python_function(fn.external_source(source), function=callback))

    assert lists(graph) == [[10, 11, 2, 3, 8, 10]]


def test_a_python_function_sees_the_samples_that_reach_its_line():
    seen = {}

    def watched(name, x):
        def note(batch):
            seen[name] = list(map(int, batch))
            return batch

        return fn.python_function(x, function=note, batch_processing=True)

    def graph():
        x = fed()
        before = watched("before", x)
        if x > 1 and watched("right", x) < 5:
            x = watched("inside", before)
        elif x > 9:
            x = watched("never", x)
        return x

    assert lists(graph) == [list(range(6))]
    assert seen == {"before": list(range(6)), "right": [2, 3, 4, 5], "inside": [2, 3, 4]}


def test_a_branch_is_the_batch_of_operators_written_in_it():
    def graph():
        x = fed([np.ones(n, int) for n in range(6)])
        if x.shape()[0] < 3:
            x = fn.pad(x)
        return x.shape()[0]

    assert lists(graph) == [[2, 2, 2, 3, 4, 5]]


@og.pipeline_def(batch_size=8, enable_conditionals=True)
def augmented(root, probability=0.5):
    files, labels = fn.readers.file(file_root=root, random_shuffle=True)
    coin, draw = fn.random.coin_flip(probability=probability), -1.0
    images = fn.decoders.image(files)
    if coin:
        draw = fn.random.uniform(range=[0.5, 1])
        images = fn.brightness(images, brightness=draw)
    return fn.flip(images), draw, fn.random.uniform(), labels


def test_draws_do_not_depend_on_the_branches_taken(photos):
    always, sometimes = samples(augmented(photos, 1)), samples(augmented(photos))
    assert [x[2:] for x in always] == [x[2:] for x in sometimes]
    took = [a == b for a, b in zip(always, sometimes, strict=True)]
    assert took == [np.frombuffer(x[1], "f4")[0] > 0 for x in sometimes]
    assert 3 < sum(took) < 20


def test_results_depend_on_neither_batches_nor_threads_nor_resuming(photos):
    expected = samples(augmented(photos, batch_size=1, threads=1))
    assert samples(augmented(photos, batch_size=23, threads=3)) == expected
    first, second = augmented(photos), augmented(photos)
    begun = [first.run()]
    second.load_state_dict(first.state_dict())
    assert samples(begun) + samples(second) == expected


def test_later_batches_compile_nothing(monkeypatch):
    @conditional
    def graph(picks):
        x = fn.external_source(lambda: np.zeros((6, 32, 32, 3), "u1"), layout="HWC")
        x = fn.brightness(x, brightness=2)
        if fn.external_source(picks):
            x = fn.flip(x)
        return fn.transpose(x, perm=[2, 0, 1])

    pipeline = graph([np.arange(6) < n for n in (3, 0, 1, 5, 6)])
    pipeline.run()
    monkeypatch.setattr(machine, "Library", None)
    assert len(list(pipeline)) == 4


def decoding(paths, picks):
    files, positions = fn.readers.file(files=paths)
    images = np.zeros((1, 1, 3), "u1")
    if fed(picks):
        images = fn.decoders.image(files)
    return images, positions


@pytest.mark.parametrize("broken", [b"<html>", slice(-200)])
def test_a_broken_file_matters_only_in_a_branch_that_reads_it(photos, broken):
    paths, picks = sorted(photos.glob("*/*.JPG"))[:6], [0, 0, 1, 0, 1, 1]
    for path in paths[1], paths[4]:
        path.write_bytes(path.read_bytes()[broken] if isinstance(broken, slice) else broken)
    with pytest.raises(OSError, match=f"decoders.image: .*{paths[4].name}"):
        conditional(decoding)(paths, picks).run()
    pipeline = conditional(decoding)(paths, picks, on_error="skip")
    images, positions = pipeline.run()
    assert positions.numpy().ravel().tolist() == [0, 1, 2, 3, 5]
    assert [len(x) > 1 for x in images] == [False, False, True, False, True]
    assert pipeline.skipped == (str(paths[4]),)


def test_an_error_in_a_branch_names_the_sample_in_the_whole_batch(photos):
    paths = sorted(photos.glob("*/*"))[:6]

    def graph():
        files, positions = fn.readers.file(files=paths)
        images = fn.decoders.image(files)
        if positions > 1:  # noqa: SIM102
            if positions > 3:
                images = images[99:, :, 3:][0][None]
        return images

    with pytest.raises(IndexError, match=rf"^subscript: sample 4 \(.*{paths[4].name}\)"):
        lists(graph)


def unset(x):
    if x:
        y = x
    return y


def leaked(x):
    kept = []
    if x:
        kept.append(x + 1)
    return kept[0]


def no_return(x):
    if x < 4:
        return x


def looping(x):
    while x:
        x = x - 1
    return x


def endless(x):
    for step in itertools.count():
        if x < step:
            break
    return step


def typed_at_the_prompt():
    exec(compile("def sign(x): return 1 if x else 0", "<stdin>", "exec"), made := {})
    return made["sign"]


def matching(x):
    match "a":
        case "a":
            return 1 if x else 0


@dali.pipeline.do_not_convert
def left_alone(x):
    return 1 if x else 0


MISTAKES = [
    (unset, ValueError, "y is set in only one branch"),
    (leaked, ValueError, "add is computed inside a branch"),
    (no_return, ValueError, "sample 4: it reaches no `return`"),
    (looping, TypeError, "cannot branch on it.*\n.*test_conditionals.py.*while x"),
    (endless, TypeError, "needs a length"),
    (left_alone, TypeError, "cannot branch on it"),
    (typed_at_the_prompt(), TypeError, "sign could not be rewritten: .*define it in a file"),
    (lambda do_return: 1 if do_return else 0, TypeError, "do_return is reserved"),
    (matching, TypeError, "it has a `match` statement"),
    (lambda x: 1e6 if x else np.float16(1), TypeError, "float16, .* is float32"),
    (lambda x: "a" if x else "b", TypeError, "'b' in one branch and 'a' in another"),
    (lambda x: (x, x) if x else x, ValueError, "give both one structure"),
    (lambda x: x * 0.5 if x > 1 else x, TypeError, "if, for the value: sample 0 is int64"),
    (lambda x: x or True, ValueError, "or: sample 2: 2 is neither true nor false"),
    (lambda x: not fed(np.ones((6, 2))), ValueError, r"not: sample 0: .* shape \(2,\)"),
    (lambda x: [*x], TypeError, "cannot be unpacked"),
]


@pytest.mark.parametrize(("function", "error", "words"), MISTAKES)
def test_mistakes_are_named(function, error, words):
    with pytest.raises(error, match=words):
        lists(lambda: function(fed()))


def test_without_the_option_or_the_extra(monkeypatch):
    with pytest.raises(TypeError, match="enable_conditionals=True"):
        conditional(lambda: 1 if fed() else 0)(enable_conditionals=False)
    monkeypatch.delitem(sys.modules, "ogive.fn._rewriting", raising=False)
    monkeypatch.setitem(sys.modules, "malt.core", None)
    with pytest.raises(ImportError, match=r"\[conditionals\]"):
        conditional(fed)()


def test_dali_runs_preserved_operators_and_draws_as_without_them():
    seen = []

    @dali.pipeline.experimental.pipeline_def(batch_size=4, num_threads=1, prefetch_queue_depth=1)
    def graph(watch):
        x = dali.fn.external_source(lambda: np.arange(4))
        if watch:
            dali.fn.random.uniform(preserve=True)
            if x > 1:
                dali.fn.python_function(x, function=seen.append, num_outputs=0)
        return dali.fn.random.uniform()

    runs = [graph(watch, seed=1, enable_conditionals=watch).run() for watch in (False, True)]
    assert seen == [2, 3]
    assert runs[0][0].as_array().tolist() == runs[1][0].as_array().tolist()
    with pytest.raises(NotImplementedError, match="debug"):
        graph(False, debug=True)


def test_dali_nodes_are_indexed_as_in_dali():
    def run(x, i):
        return x[i, None], x[:, i:], x.shape(dtype=dali.types.FLOAT)[1]

    x = np.arange(12).reshape(2, 2, 3)
    assert outputs_under(dali, run, [x, [1, 0]]) == [
        [x[0, 1].tolist(), x[1, 0].tolist()],
        [x[0, :, 1:].tolist(), x[1].tolist()],
        [3, 3],
    ]
