"""`ogive stats` on tables."""

import json
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

import ogive as og

BIG = 2**53 + 1


def test_columns_are_rows_and_show_as_typed(ogive):
    Path("t.csv").write_text("<script>,[bold],\x1b[2J,who\n1,2,3,a\n3,NA,5,b\n")
    status, out, err = ogive("stats", "t.csv", "--html", "page.html")
    title, header, *rows = (line.split() for line in out.splitlines())
    assert (status, title, header[1]) == (0, ["1", "table,", "2", "rows,", "float64"], "masked")
    assert [row[:6] for row in rows] == [
        ["<script>", "2", "0", "1", "3", "2"],
        ["[bold]", "1", "1", "2", "2", "2"],
        ["\\x1b[2J", "2", "0", "3", "5", "4"],
    ]
    assert err == "note: left out 1 column without numbers (who: text such as 'a')\n"
    assert "&lt;script&gt;" in Path("page.html").read_text()


def test_each_column_keeps_its_own_dtype_and_files(ogive):
    pq.write_table(pa.table({"x": [0.5], "id": [BIG], "v": [[1.0, 2.0]], "y": [7.0]}), "a.parquet")
    pq.write_table(pa.table({"y": [9.0], "x": [1.5]}), "b.parquet")
    status, _, err = ogive("stats", ".")
    assert (status, "lacks (id, v); use --each" in err) == (1, True)
    each = json.loads(ogive("stats", ".", "--each", "--json").out)["each"]
    found = {name: og.Stats.from_dict(content).max.tolist() for name, content in each.items()}
    assert list(found.items()) == [("x", 1.5), ("id", BIG), ("v", [1, 2]), ("y", 9)]
    status, out, _ = ogive("stats", ".", "--each", "--html", "page.html")
    assert (status, "[1]" in out) == (0, True)


def test_a_file_that_breaks_in_one_column_is_left_out_of_each(ogive):
    for name in "ab":
        table = pa.table({"n": [1.0] * 3000, "v": [[1.0, 2.0]] * 2998 + [[1.0], [1.0, 2.0, 3.0]]})
        pq.write_table(table if name == "a" else table[:5], f"{name}.parquet")
    Path("c.parquet").touch()
    _, out, err = ogive("stats", ".", "--each", "--skip-bad", "--json")
    found = json.loads(out)
    assert (found["each"]["n"]["count"], len(found["skipped"]), err.count("skipped")) == (5, 2, 2)
