"""Compiles for an H100 the kernels that the tests ran, which needs no GPU.

The interpreter accepts programs that the compiler refuses. This cannot share its process.
"""

import argparse
import importlib
import pickle
import pkgutil
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from triton.backends.compiler import GPUTarget

from ogive.kernels import gpu
from ogive.kernels.gpu.launch import Kernel


def kernels():
    modules = pkgutil.walk_packages(gpu.__path__, gpu.__name__ + ".")
    members = (x for module in modules for x in vars(importlib.import_module(module.name)).values())
    return {(x.module, x.name) for x in members if isinstance(x, Kernel)}


def parts(value):
    """Return a constant's fields, to any depth."""
    if not isinstance(value, tuple):
        return {repr(value)}
    names = getattr(value, "_fields", [""] * len(value))
    return {f"{name}={x}" for name, item in zip(names, value, strict=True) for x in parts(item)}


def covering(launched):
    """Return a few of the versions, among which each kernel has each of its constants' values."""
    traits = {
        x: {(x[:2], name, part) for name, value in x[2].constants for part in parts(value)}
        | {(x[:2], x[2].types)}
        for x in sorted(launched, key=repr)
    }
    missing, chosen = set().union(*traits.values()), []
    while missing:
        chosen.append(max(traits, key=lambda x: len(traits[x] & missing)))
        missing -= traits[chosen[-1]]
    return chosen


def build(launch):
    module, name, version = launch
    try:
        getattr(importlib.import_module(module), name).compiled(version, GPUTarget("cuda", 90, 32))
    except Exception as error:
        return f"{name} {version}\n{error.__cause__ or error}"
    return None


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="what pytest was given as --launched")
    parser.add_argument("--all", action="store_true", help="every version, not a covering few")
    options = parser.parse_args()
    launched = set().union(*(pickle.loads(x.read_bytes()) for x in options.folder.iterdir()))
    chosen = launched if options.all else covering(launched)
    with ProcessPoolExecutor() as pool:
        faults = [fault for fault in pool.map(build, chosen) if fault]
    faults += [f"no test ran {x}" for x in sorted(kernels() - {x[:2] for x in launched})]
    print(f"Compiled {len(chosen)} of the {len(launched)} versions that ran, for sm_90.")
    raise SystemExit("\n\n".join(faults) or 0)


if __name__ == "__main__":
    main()
