"""What each process of `test_ranks.py` runs. It leaves every outcome in a pickle."""

import os
import pickle
import sys
from contextlib import nullcontext
from datetime import timedelta
from functools import partial
from pathlib import Path
from unittest import mock

import numpy as np
import torch
import torch.distributed as dist
from ignite.engine import Engine

import ogive as og
from ogive.ignite import Average, Summary
from ogive.inputs.retained import Retained
from ogive.torch import compute

WORLD = 3
Q = [0.5, 0, 0.01, 0.99, 1]
TAILS = [0.001, 0.9, 0.999, 1]


def normal(*shape):
    return np.random.default_rng(0).standard_normal(shape, "f4")


def awkward(*shape):
    """Half zeros, with NaN, infinities, and a last column that has nothing to count."""
    x = np.maximum(normal(*shape), 0)
    x[::7], x[1], x[-2], x[:, -1] = np.nan, np.inf, -np.inf, np.nan
    return x


KINDS = {
    "moments": (1e9 + normal(5000, 3).astype("f8"), {"per": 1, "ddof": 1}),
    "histogram": (normal(5000, 3), {"per": 1, "histogram": True}),
    "counts": (normal(5000, 3).astype("f2"), {"per": 1, "quantiles": Q, "histogram": True}),
    "counts, in groups": (
        normal(2000, 20).astype("f2"),
        {"per": 1, "quantiles": Q, "memory": "8MiB"},
    ),
    "rtol, in groups": (
        awkward(2000, 20),
        {"per": 1, "quantiles": Q, "rtol": 0.01, "memory": "1MiB"},
    ),
    "rtol": (normal(5000, 3), {"per": 1, "quantiles": Q, "rtol": 0.01}),
    "values": (normal(50_000, 2, 2), {"per": (1, 2), "quantiles": Q}),
    "few values": (normal(3), {"quantiles": Q}),
    "awkward values": (awkward(5000, 3), {"per": 1, "quantiles": Q}),
    "wide values": (1e9 + normal(50_000).astype("f8"), {"quantiles": Q}),
    "spilled values, in groups": (normal(40_000, 9), {"per": 1, "quantiles": Q, "memory": "1MiB"}),
    "tails": (normal(50_000, 3), {"per": 1, "quantiles": TAILS, "max_count": 50_000}),
    "sorted tails": (np.sort(normal(50_000)), {"quantiles": TAILS, "max_count": 60_000}),
    "awkward tails": (awkward(5000, 3), {"per": 1, "quantiles": Q, "max_count": 5000}),
    "tails of abs": (normal(5000), {"quantiles": TAILS, "max_count": 5000, "abs": True}),
    "tails kept as values": (
        normal(200_000),
        {"quantiles": [0.5], "max_count": 200_000, "memory": "1MiB"},
    ),
}
SIZES = 10**5, 10**7
TRAFFIC = {
    "moments": lambda n: ("f4", {}),
    "histogram": lambda n: ("f4", {"histogram": True}),
    "counts": lambda n: ("f2", {"quantiles": [0.01, 0.5, 0.99]}),
    "values": lambda n: ("f4", {"quantiles": [0.01, 0.5, 0.99]}),
    "max_count": lambda n: ("f4", {"quantiles": [0.99], "max_count": WORLD * n}),
    "rtol": lambda n: ("f4", {"quantiles": [0.01, 0.5, 0.99], "rtol": 0.01}),
}


def share(x, rank):
    """Rank 0 has nothing, rank 1 a third and rank 2 the rest."""
    return np.split(x, [0, len(x) // 3])[rank]


def metered(x, **options):
    meter = og.Meter(method="lower", threads=1, **options)
    for batch in np.array_split(x, 3) if len(x) else ():
        meter.update(batch)
    return meter


def kind(name, rank):
    x, options = KINDS[name]
    meter = metered(share(x, rank), **options)
    before = meter.state_dict()
    return compute(meter), meter.state_dict() == before


def bytes_sent(meter):
    """Count what is handed to the collective, whoever makes the call."""
    c10d, sizes = dist.distributed_c10d, []
    real = c10d.all_gather

    def all_gather(out, tensor, *args, **kwargs):
        sizes.append(tensor.nbytes)
        return real(out, tensor, *args, **kwargs)

    with mock.patch.object(c10d, "all_gather", all_gather):
        compute(meter)
    return sum(sizes)


def traffic(rank):
    x, sent = np.random.default_rng(rank).standard_normal(max(SIZES), "f4"), {}
    for name, settings in TRAFFIC.items():
        for n in SIZES:
            dtype, options = settings(n)
            meter = metered(x[:n].astype(dtype, copy=False), **options)
            sent.setdefault(name, []).append(bytes_sent(meter))
        if name in ("counts", "rtol"):
            for _ in range(10):
                meter.merge(meter)
            sent[f"{name}, 1024 times over"] = bytes_sent(meter)
    return sent


class Unpicklable(Exception):
    def __init__(self, first, second):
        super().__init__(f"{first} {second}")


def failing_pass(error, rank):
    meter = metered(normal(1000), quantiles=[0.5])
    with mock.patch.object(Retained, "_read", side_effect=error) if rank == 1 else nullcontext():
        return compute(meter)


def subgroup(rank):
    return compute(metered(np.full(4, rank, "f4")), dist.new_group([1, 2]))


def labelled(rank):
    """The ranks that have data have one label in common."""
    meter = og.Meter(quantiles=[0.5], method="inverted_cdf")
    if rank:
        meter.update([rank, 10.0 * rank], weights=[rank, 1], by=["both", f"rank {rank}"])
    return compute(meter)


def inferring(rank):
    with torch.inference_mode():
        return compute(metered(np.full(4, rank, "f4"))), in_engine(Average(), rank)


def in_engine(metric, rank):
    """An engine cannot run on no data, so the idle rank computes by hand."""
    if not rank:
        return metric.compute()
    engine = Engine(lambda _, batch: batch)
    metric.attach(engine, "result")
    return engine.run(torch.from_numpy(share(normal(90, 3), rank)).split(7)).metrics["result"]


def resumed(make, rank):
    first, second = make(), make()
    if rank:
        first.update(torch.from_numpy(share(normal(90, 3), rank)))
    second.load_state_dict(first.state_dict())
    return second.compute()


def averaged(output):
    average = Average()
    average.update(output)
    return average.compute()


SUMMARY = partial(Summary, per=1, quantiles=[0.5], method="lower")
STEPS = {
    # Errors come first, so that everything after them shows that the ranks are still in step.
    "all idle": lambda rank: compute(og.Meter()),
    "no meter": lambda rank: compute([1.0] if rank == 1 else og.Meter()),
    "settings": lambda rank: compute(og.Meter(abs=rank == 2)),
    "shapes": lambda rank: compute(metered(normal(9, 2 + rank // 2), per=1)),
    "dtypes": lambda rank: compute(metered(np.ones(9, "f8" if rank else "f4"), quantiles=[0.5])),
    "max_count": lambda rank: compute(metered(normal(9), quantiles=[0.9], max_count=20)),
    "disk": partial(failing_pass, OSError("the disk has gone")),
    "unpicklable": partial(failing_pass, Unpicklable("very", "odd")),
    "Average, all idle": lambda rank: Average().compute(),
    "Summary, all idle": lambda rank: Summary().compute(),
    "Average, shapes": lambda rank: averaged(torch.ones(2 + rank // 2)),
    **{name: partial(kind, name) for name in KINDS},
    "widths": lambda rank: compute(metered(np.full(4, rank, "f8" if rank == 1 else "f4"))),
    "subgroup": subgroup,
    "labelled": labelled,
    "inference": inferring,
    "Average": lambda rank: in_engine(Average(), rank),
    "Average, scalars": lambda rank: averaged(rank),
    "Average, resumed": partial(resumed, Average),
    "Summary": lambda rank: in_engine(SUMMARY(), rank),
    "Summary, resumed": partial(resumed, SUMMARY),
    "traffic": traffic,
}


def main(folder, rank):
    os.environ["LOCAL_RANK"] = str(rank)
    store = dist.FileStore(str(folder / "store"), WORLD)
    patience = timedelta(seconds=120)  # The first run compiles kernels.
    dist.init_process_group("gloo", store=store, rank=rank, world_size=WORLD, timeout=patience)
    outcomes = {}
    for name, step in STEPS.items():
        try:
            outcomes[name] = step(rank)
        except Unpicklable as error:
            outcomes[name] = str(error)
        except Exception as error:
            outcomes[name] = error
    (folder / f"{rank}.pickle").write_bytes(pickle.dumps(outcomes))
    dist.destroy_process_group()


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]))
