"""Compiles the kernels that the tests ran, which needs no GPU, and reports the slowest.

The interpreter accepts programs that the compiler refuses. This cannot share its process.
"""

import argparse
import importlib
import os
import pickle
import pkgutil
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import NamedTuple

from triton.backends.compiler import GPUTarget

from ogive.kernels import gpu
from ogive.kernels.gpu.launch import Kernel, Version

ARCHITECTURES = 80, 90
"""Those of the A100 and the H100."""


class Built(NamedTuple):
    seconds: float
    what: str
    version: Version
    fault: str | None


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


def traits(launch):
    """Return what some compiled version must share with this one."""
    _, kernel, version = launch
    constants = dict(version.constants)
    found = {(name, part) for name, value in constants.items() for part in parts(value)}
    found |= {version.types, (version.types, version.warps)}
    if kernel == "_settle":  # It holds whole slices, so its time goes by these together.
        view = constants["view"]
        found.add((view.height, view.width, view.pooled.bits == 64, constants["sorts"]))
    return {(launch[:2], x) for x in found}


def covering(launched):
    """Return a few of the versions, which have all the traits between them."""
    own = {x: traits(x) for x in sorted(launched, key=repr)}
    missing, chosen = set().union(*own.values()), []
    while missing:
        chosen.append(max(own, key=lambda x: len(own[x] & missing)))
        missing -= own[chosen[-1]]
    return chosen


def build(launch, architecture):
    module, name, version = launch
    kernel, fault = getattr(importlib.import_module(module), name), None
    start = sum(os.times()[:4])  # This process's time, and that of the assembler, a child.
    try:
        kernel.compiled(version, GPUTarget("cuda", architecture, 32))
    except Exception as error:
        fault = str(error.__cause__ or error)
    what = f"{module.removeprefix(gpu.__name__ + '.')}.{name} for sm_{architecture}"
    return Built(sum(os.times()[:4]) - start, what, version, fault)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="what pytest was given as --launched")
    parser.add_argument("--all", action="store_true", help="every version, not a covering few")
    options = parser.parse_args()
    launched = set().union(*(pickle.loads(x.read_bytes()) for x in options.folder.iterdir()))
    chosen = launched if options.all else covering(launched)
    with tempfile.TemporaryDirectory() as cache:
        os.environ["TRITON_CACHE_DIR"] = cache  # A kernel from an earlier run would take no time.
        with ProcessPoolExecutor() as pool:
            jobs = [pool.submit(build, x, target) for x in chosen for target in ARCHITECTURES]
            built = sorted((job.result() for job in jobs), key=lambda x: x.seconds)
    targets = " and ".join(f"sm_{x}" for x in ARCHITECTURES)
    median, slowest = built[len(built) // 2], built[-1]
    print(f"Compiled {len(chosen)} of the {len(launched)} versions that ran, for {targets}.")
    print(f"The median took {median.seconds:.1f} s of processor time.")
    print(f"The slowest took {slowest.seconds:.1f} s: {slowest.what}, {slowest.version}")
    faults = [f"{x.what}, {x.version}\n{x.fault}" for x in built if x.fault is not None]
    faults += [f"no test ran {x}" for x in sorted(kernels() - {x[:2] for x in launched})]
    raise SystemExit("\n\n".join(faults) or 0)


if __name__ == "__main__":
    main()
