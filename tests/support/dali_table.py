"""The table of operators in docs/dali.md. Run this file to write it there again."""

from pathlib import Path

from ogive.compat.dali._catalog import CATALOG

PAGE = Path(__file__).parents[2] / "docs" / "dali.md"
MARK = "<!-- operators -->"
LACKING = ["dump_image", "readers.caffe", "readers.caffe2", "readers.mxnet"]
"""DALI's current CPU operators that ogive does not have. `make test-peers` checks the list."""
_GROUPS = {"affine": "decoder hints", "dont_use_mmap": "reader hints"}
"""Arguments that many operators ignore are named as a group, which is known by its first."""
ORDER = [
    "random_shuffle",
    "shuffle_after_epoch",
    "shuffle_after_epoch_seed",
    "shard_id",
    "num_shards",
    "stick_to_shard",
    "pad_last_batch",
    "storage_options",
]


def _listed(names):
    return ", ".join(f"`{name}`" for name in names)


def _row(entry):
    names = [entry.name, *entry.difference.old_names.split()]
    arguments = [name for name in entry.arguments if name not in ("name", "seed")]
    cell = _listed(arguments)
    if set(ORDER) <= set(arguments):
        cell = _listed(name for name in arguments if name not in ORDER) + ", reader arguments"
    ignored = _GROUPS.get(next(iter(entry.ignored), ""), _listed(entry.ignored))
    return f"| {_listed(names)} | {cell} | {ignored} |"


def table():
    rows = {entry.name: _row(entry) for entry in CATALOG}
    rows |= {name: f"| `{name}` | **not in ogive** |  |" for name in LACKING}
    head = ["| Operator, and its old names | Arguments | Accepted and ignored |", "|---|---|---|"]
    return "\n".join(["", *head, *(rows[name] for name in sorted(rows)), ""])


if __name__ == "__main__":
    before, _, after = PAGE.read_text("utf-8").split(MARK)
    PAGE.write_text(MARK.join([before, table(), after]), "utf-8")
