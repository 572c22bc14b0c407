"""Random functions with nested conditionals, which run on NumPy samples and on nodes alike."""

import importlib.util
import itertools

import numpy as np

_VALUES = ["{} + 3", "{}[::-1]", "{}[1:]", "{}"]


def _condition(rng, depth=2):
    kind = rng.integers(5) if depth else 0
    if kind < 2:
        return f"{rng.choice(['a', 'b', 'n'])} {rng.choice(['<', '>', '=='])} {rng.integers(4)}"
    if kind == 2:
        return f"not ({_condition(rng, depth - 1)})"
    return f"({_condition(rng, depth - 1)}) {rng.choice(['and', 'or'])} ({_condition(rng, 0)})"


def _block(rng, depth, beyond_dali):
    lines = []
    for _ in range(rng.integers(1, 4)):
        target, source = rng.choice(["x", "y"], 2)
        kind = rng.integers(8 if depth else 4)
        if kind == 0:
            lines.append(rng.choice(["n = n + 1", "n = b", "x, y = y, x"]))
        elif kind == 1:
            lines.append(f"{target} = helper({source}, a)")
        elif kind == 2 and beyond_dali:
            lines.append(f"{target} = x if {_condition(rng)} else y[1:]")
        elif kind < 4:
            lines.append(f"{target} = {rng.choice(_VALUES).format(source)}")
        else:
            heads = [f"if {_condition(rng)}:", f"elif {_condition(rng)}:", "else:"]
            for head in heads[:1] + [x for x in heads[1:] if rng.integers(2)]:
                lines += [head, *(f"    {x}" for x in _block(rng, depth - 1, beyond_dali))]
                if beyond_dali and not rng.integers(6):
                    lines.append("    return y, x, n")
    return lines


def program(seed, folder, beyond_dali=True):
    """Return a function of `x, y, a, b`, from a file in `folder`, and a batch for each."""
    rng = np.random.default_rng(seed)
    lines = [
        "def helper(x, a):\n    if a > 1:\n        return x[::-1]\n    return x\n",
        "def run(x, y, a, b):\n    n = a",
        *(f"    {line}" for line in _block(rng, 2, beyond_dali) + _block(rng, 2, beyond_dali)),
        "    return x, y, n\n",
    ]
    (path := folder / f"program_{seed}.py").write_text("\n".join(lines))
    spec = importlib.util.spec_from_file_location(path.stem, path)
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    count = rng.choice([1, 3, 9])
    arrays = [
        [rng.integers(99, size=n, dtype="i4") for n in rng.integers(90, 99, count)] for _ in "xy"
    ]
    return module.run, [*arrays, *(list(rng.integers(4, size=count, dtype="i4")) for _ in "ab")]


def outputs_under(dali, run, inputs):
    """Return each output's samples as lists, under DALI or ogive's stand-in for it."""
    feeds = [itertools.repeat(list(map(np.array, x))) for x in inputs]

    def graph():
        return run(*map(dali.fn.external_source, feeds))

    options = {"batch_size": len(inputs[0]), "num_threads": 2, "device_id": None}
    pipeline = dali.pipeline_def(graph, enable_conditionals=True, **options)()
    return [[np.array(sample).tolist() for sample in x] for x in pipeline.run()]
