"""Compiles every CPU kernel for each kind of processor, which needs none of them at hand.

LLVM must accept each kernel, and its machine code may call only what that system's C library has:
the loader ends the process if it cannot find a function.
"""

import importlib
import multiprocessing
import pkgutil
import sys
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import lief
import numpy as np

from ogive.core import dtypes
from ogive.kernels import cpu, emit
from ogive.kernels.compiler import entry, machine
from ogive.kernels.compiler.kernel import Kernel
from ogive.kernels.compiler.source import CompileError
from ogive.kernels.compiler.target import X86_LEVELS, Target, compiling_for
from ogive.kernels.cpu.annotations import Keys, Values
from ogive.kernels.cpu.loading import View

TARGETS = {
    "AVX2": Target("x86_64-unknown-linux-gnu", "x86-64-v3", X86_LEVELS["x86-64-v3"]),
    "AVX-512": Target("x86_64-unknown-linux-gnu", "x86-64-v4", X86_LEVELS["x86-64-v4"]),
    "aarch64 Linux": Target("aarch64-unknown-linux-gnu", "generic"),
    "Apple silicon": Target("arm64-apple-darwin", "apple-m1"),
    # On Windows, llvmlite adds "-elf", since its loader reads no other format.
    "Windows": Target("x86_64-pc-windows-msvc-elf", "x86-64-v3", X86_LEVELS["x86-64-v3"]),
}

MATH = "acos acosh asin asinh atan atan2 atanh cbrt cos cosh exp fmod log log10 log2 pow sin sinh"
LINKED = {
    *(name + suffix for name in [*MATH.split(), "tan", "tanh"] for suffix in ("", "f")),
    *("memcpy", "memmove", "memset", "bzero", "__chkstk", "_fltused"),
    *entry._API,
}

EVERY = [dtype for dtype in dtypes.ALL.values() if dtype is not dtypes.BOOL]
FLOATS = [dtype for dtype in EVERY if dtype.kind == "f"]
ONLY_FOR = {
    "count_bytes": [dtypes.UINT8],
    "sum_bytes": [dtypes.UINT8],
    "yuv420_to_rgb": [dtypes.UINT8],
    "paint_runs": [dtypes.UINT8, dtypes.INT32],
    "crop_boxes": [dtypes.FLOAT64],
    "rotate_boxes": [dtypes.FLOAT64],
    "encode_boxes": [dtypes.FLOAT32],
    "count_around": [dtype for dtype in EVERY if dtype.itemsize == 2],
    "count_words": [dtypes.UINT16],
    **dict.fromkeys(("transpose", "take"), tuple(dtype for dtype in EVERY if dtype.kind == "u")),
    "widen": [dtype for dtype in FLOATS if dtype.itemsize < 4],
    **dict.fromkeys(
        ("load_slices", "insert", "lie_within", "look_up", "sort_by_label"),
        tuple(dtype for dtype in EVERY if dtype.kind != "f"),
    ),
    "load_weights": [dtypes.FLOAT32, dtypes.FLOAT64],
    **dict.fromkeys(("find_objects", "pick_foreground"), tuple(x for x in EVERY if x.kind == "i")),
    "count": FLOATS,
    "share_out": FLOATS,
}


def members(package):
    for module in pkgutil.iter_modules(package.__path__, package.__name__ + "."):
        yield from vars(importlib.import_module(module.name)).values()


def holds_keys(annotation):
    return hasattr(annotation, "_fields") and Keys in annotation.__annotations__.values()


def fixed_kernels():
    """Return a function that compiles it for each version of each fixed kernel, by name."""
    jobs = {"entry": entry.object_code}
    for kernel in dict.fromkeys(x for x in members(cpu) if isinstance(x, Kernel)):
        name, annotations = kernel.function.__name__, list(kernel.function.__annotations__.values())
        keyed = Keys in annotations or any(map(holds_keys, annotations))
        versions = [dtypes.INT32, dtypes.INT64] if keyed else [None]
        versions = EVERY if View in annotations or Values in annotations else versions
        for dtype in ONLY_FOR.get(name, versions):
            module = kernel.function.__module__.rpartition(".")[2]
            jobs[f"{module}.{name} for {dtype}"] = partial(kernel.object_code, dtype)
    return jobs


def generated_kernels():
    """Do the same for the kernels that some calls of every operator generate."""
    writers, jobs, generated = set(), {}, machine.generated

    def recording(write):
        writers.add(write.__name__)
        kernel = generated(write)

        def recorded(*arguments):
            jobs[write.__name__, arguments] = lambda: machine.generated_code(write(*arguments))
            return kernel(*arguments)

        return recorded

    machine.generated = recording
    list(members(emit))
    call_operators()
    missed = writers - {name for name, _ in jobs}
    assert not missed, f"no call generated {missed}"
    return jobs


def call_operators():
    sys.path.append(str(Path(__file__).parents[2] / "support"))
    import operator_examples
    import random_calls
    from random_chains import Chain

    import ogive as og
    from ogive import fn
    from ogive.compat.torchvision.transforms import ColorJitter
    from ogive.kernels.emit import draws, elementary, feature_sums, row_sums, sparsity, thresholds

    for seed in range(3):
        for name in (*random_calls.EXACT, *random_calls.INEXACT):
            random_calls.check_against_formula(name, seed)
        Chain(seed).check()
    for name in operator_examples.RECORDED:
        for call, _ in operator_examples.recorded(name)[:2]:
            operator_examples.in_graph(name, call)
    for dtype in dtypes.FLOAT16, dtypes.FLOAT32, dtypes.FLOAT64:
        x = og.Batch([np.full(100, 0.5, dtype.numpy)])
        for name in elementary.FUNCTIONS:
            getattr(fn.math, name)(*[x] * (2 if name in ("pow", "atan2") else 1))[0]
        (x % 0.3 + x // 0.3)[0]
        draws.draw_kernel(dtype, "uniform")
        thresholds.count_kernel(dtype.itemsize)
        thresholds.clear_kernel(dtype.itemsize, True)
        sparsity.shuffling_kernel(dtype.itemsize, 4, 1, True)
        sparsity.columns_kernel(dtype.itemsize, 4, 4, True)
    row_sums.row_sum_kernel(dtypes.FLOAT32)
    audio = og.Batch([np.ones(1 << 17, np.float32)])
    for nfft in 400, 441, 512:
        power = fn.spectrogram(audio, nfft=nfft, window_length=400)
        fn.mfcc(fn.to_decibels(fn.mel_filter_bank(power, sample_rate=16000)))[0]
    fn.power_spectrum(audio)[0]
    fn.kaldi_fbank(audio)[0]
    fn.whisper_log_mel(audio)[0]
    feature_sums.feature_sums_kernel(4)
    for dtype in dtypes.UINT8, dtypes.FLOAT32, dtypes.FLOAT64:
        for layout in "HWC", "CHW":
            images = og.Batch(np.ones((1, 3, 40, 3), dtype.numpy), layout)
            ColorJitter(0.5, 0.5, 0.5, 0.5)(images)[0]


def unlinked(code):
    """Return the functions that an object file calls and that may not be found."""
    binary = lief.parse(code)
    if isinstance(binary, lief.MachO.Binary):
        undefined = lief.MachO.Symbol.TYPE.UNDEFINED
        return {x.name[1:] for x in binary.symbols if x.type == undefined} - LINKED
    return {x.name for x in binary.symbols if x.name and x.shndx == 0} - LINKED


def faults(target):
    try:
        with compiling_for(TARGETS[target]):
            found = {name: unlinked(compile_it()) for name, compile_it in JOBS.items()}
    except CompileError as error:  # It does not pickle.
        return [f"on {target}: {error}"]
    print(f"{target}: compiled {len(found)} versions", flush=True)
    return [f"{name} on {target} calls {calls}" for name, calls in found.items() if calls]


if __name__ == "__main__":
    JOBS = generated_kernels() | fixed_kernels()
    with ProcessPoolExecutor(2, multiprocessing.get_context("fork")) as pool:
        sys.exit("\n".join(line for lines in pool.map(faults, TARGETS) for line in lines) or None)
