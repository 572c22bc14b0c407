"""Over all ranks, each epoch gives each sample once, with new draws, wherever it was resumed."""

import json
import multiprocessing
import random
from collections import Counter
from itertools import islice

import numpy as np
import pytest
from graphs import Shuffling
from torch.utils.data import DistributedSampler

import ogive as og
from ogive import fn

KINDS = ["reader", "padded", "sampler", "list", "generator", "stateful"]


class Job:
    """All the ranks of a training job, which act in step, and what each epoch has given so far."""

    def __init__(self, kind, rng, file):
        self.kind, self.rng, self.file = kind, rng, file
        self.ranks, self.size = rng.randint(1, 3), rng.randint(1, 5)
        self.drop_last = rng.random() < 0.4
        self.total = rng.randint(self.ranks * self.size, 30)
        if not (kind == "padded" or (kind == "reader" and self.drop_last)):
            self.total -= self.total % self.ranks  # Only those two even out their shards.
        self.pipelines = list(map(self.built, range(self.ranks)))
        self.length = -(-self.total // self.ranks) if kind == "padded" else self.total // self.ranks
        self.length = (self.length + (self.size - 1) * (not self.drop_last)) // self.size
        self.seen, self.batches, self.left_early, self.draws = [], 0, False, set()
        self.saved = None

    def built(self, rank):
        own = list(map(np.int32, range(rank, self.total, self.ranks)))

        def generator():
            yield from own

        @og.pipeline_def(batch_size=self.size, drop_last=self.drop_last, seed=5)
        def pipeline():
            files = [self.file] * self.total
            if self.kind == "sampler":
                sampler = DistributedSampler(files, self.ranks, rank)
                _, x = fn.readers.file(files=files, sampler=sampler)
            elif self.kind in ("reader", "padded"):
                shard = {"shard_id": rank, "num_shards": self.ranks, "random_shuffle": True}
                _, x = fn.readers.file(files=files, pad_last_batch=self.kind == "padded", **shard)
            else:
                source = {"list": own, "generator": generator, "stateful": Shuffling(own)}
                x = fn.external_source(source[self.kind], batch=False, shard_id=rank)
            return x, fn.random.uniform(dtype="float64")

        return pipeline(prefetch=self.rng.choice([0, 1, 3]), threads=self.rng.choice([1, 2]))

    def looped(self, most):
        """Return the batches of a loop on each rank, as lists of (sample, draw)."""
        return [
            [list(zip(*(x.numpy().ravel().tolist() for x in xs), strict=True)) for xs in loop]
            for loop in (islice(pipeline, most) for pipeline in self.pipelines)
        ]

    def loop(self, most=None, looped=None):
        if self.left_early or self.batches == self.length:
            self.seen, self.batches = [], 0
        left = self.length - self.batches
        for batches in (looped or self.looped)(most):
            assert len(batches) == min(left, most or left)
            self.seen += [pair for batch in batches for pair in batch]
        self.batches += len(batches)
        self.left_early = most is not None and most <= left
        self.check()

    def check(self):
        counts = Counter(sample for sample, _ in self.seen)
        repeated = sum(n > 1 for n in counts.values())
        assert repeated <= (self.ranks if self.kind == "padded" else 0)
        assert len({draw for _, draw in self.seen}) == len(counts)
        if self.batches == self.length:
            assert self.drop_last or sorted(counts) == list(range(self.total))
            draws = {draw for _, draw in self.seen}
            assert not draws & self.draws
            self.draws |= draws

    def stop_early(self):
        self.loop(self.rng.randint(1, self.length))

    def stop_at_len(self):
        rest = self.length - self.batches
        self.loop(self.length if self.left_early or not rest else rest)

    def save(self):
        states = [json.dumps(pipeline.state_dict()) for pipeline in self.pipelines]
        self.left_early = False
        self.saved = states, list(self.seen), self.batches, set(self.draws)

    def load(self):
        if self.saved is None:
            return
        states, seen, self.batches, draws = self.saved
        self.seen, self.draws, self.left_early = list(seen), set(draws), False
        if self.kind != "stateful" and self.rng.random() < 0.5:
            states = states[:1] * self.ranks
        if self.rng.random() < 0.7:
            self.pipelines = list(map(self.built, range(self.ranks)))
        for pipeline, state in zip(self.pipelines, states, strict=True):
            pipeline.load_state_dict(json.loads(state))

    def fork(self):
        """A forked child gives the rest of the epoch, and does not disturb the parent."""

        def in_child(most):
            context = multiprocessing.get_context("fork")
            receiver, sender = context.Pipe(duplex=False)
            child = context.Process(target=lambda: sender.send(self.looped(most)), daemon=True)
            child.start()
            assert receiver.poll(60)
            return receiver.recv()

        before = list(self.seen), self.batches, self.left_early, set(self.draws)
        self.loop(looped=in_child)
        self.seen, self.batches, self.left_early, self.draws = before


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("kind", KINDS)
def test_any_sequence_of_actions(kind, seed, tmp_path):
    (file := tmp_path / "sample.jpg").write_bytes(b"x")
    rng = random.Random(f"{kind} {seed}")
    job = Job(kind, rng, file)
    actions = [job.loop, job.stop_early, job.stop_at_len, job.save, job.load, job.fork]
    for action in rng.choices(actions, [2, 4, 3, 5, 3, 0.5], k=24):
        action()
    job.loop()
