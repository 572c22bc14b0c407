"""`ogive stats` on tables."""

import json
import shlex
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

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


@pytest.mark.parametrize(
    ("text", "flag", "means"),
    [
        ("s,400,410\na,1,2\nb,3,4\n", "--header 0", [2, 3]),
        ("2019,2020\n1,2\n", "--header none", [1010, 1011]),
        ("w h\n640 480\n", "--delimiter ','", [640480]),
        ("1,5\n2,5\n", "--delimiter ';'", [2]),
        ("a;b\n1.234;2\n", "--decimal ','", [1234, 2]),
        ('s\tv\n"Hello\t1\nplain\t2\nsaid"\t3\n', "--quote none", [2]),
        ("s,v\na,1\nb,2\n'c,d',3\ne,4\n", '--quote "\'"', [2.5]),
    ],
)
def test_a_flag_that_a_message_names_can_be_pasted(ogive, text, flag, means):
    Path("header=1.csv").write_text(text)
    err = ogive("stats", "header=1.csv").err
    assert flag in err
    assert "header=1.csv" in err
    status, out, _ = ogive("stats", "header=1.csv", "--json", *shlex.split(flag))
    assert (status, json.loads(out)["mean"]) == (0, means)


def test_the_report_follows_the_flags_and_shows_the_guesses(ogive):
    Path("t.csv").write_text("1:2\n3:4\n")
    assert ogive("stats", "t.csv", "--delimiter", ":", "--html", "page.html").status == 0
    assert "--header 0 takes that row for names" in Path("page.html").read_text()


@pytest.mark.parametrize("flag", ["--delimiter", "--header", "--decimal", "--quote"])
def test_a_bad_value_of_a_csv_flag_is_a_bad_call(ogive, flag):
    status, _, err = ogive("stats", "t.csv", flag, "ab")
    assert (status, err.startswith(f"error: {flag} must be")) == (2, True)
