"""The table of operators in docs/dali.md. Run this file to write it there again."""

from pathlib import Path

from ogive.compat.dali._catalog import CATALOG
from ogive.compat.dali._differences import _DECODER_HINTS, _READER_HINTS

PAGE = Path(__file__).parents[2] / "docs" / "dali.md"
MARK = "<!-- operators -->"
LACKING = ["dump_image", "readers.caffe", "readers.caffe2", "readers.mxnet"]
"""DALI's current CPU operators that ogive does not have. `make test-peers` checks the list."""
_GROUPS = {"decoder hints": _DECODER_HINTS.split(), "reader hints": _READER_HINTS.split()}
"""The arguments that many operators ignore, which the table names as a group."""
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


def _grouped(names, groups):
    """List some names, with each group that is wholly among them in place of its members."""
    whole = [title for title, members in groups.items() if set(members) <= set(names)]
    rest = [name for name in names if not any(name in groups[title] for title in whole)]
    return ", ".join(filter(None, [_listed(rest), *whole]))


def _row(entry):
    names = [entry.name, *entry.difference.old_names.split()]
    arguments = [name for name in entry.arguments if name not in ("name", "seed")]
    cells = _grouped(arguments, {"reader arguments": ORDER}), _grouped(entry.ignored, _GROUPS)
    return f"| {_listed(names)} | {' | '.join(cells)} |"


def table():
    rows = {entry.name: _row(entry) for entry in CATALOG}
    rows |= {name: f"| `{name}` | **not in ogive** |  |" for name in LACKING}
    head = ["| Operator, and its old names | Arguments | Accepted and ignored |", "|---|---|---|"]
    return "\n".join(["", *head, *(rows[name] for name in sorted(rows)), ""])


if __name__ == "__main__":
    before, _, after = PAGE.read_text("utf-8").split(MARK)
    PAGE.write_text(MARK.join([before, table(), after]), "utf-8")
