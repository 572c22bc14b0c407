"""Each guess about a CSV is noted or refused, and the option that the message names settles it."""

import pickle

import numpy as np
import pytest
from file_checks import same, written

import ogive as og
from ogive.core.errors import ArgumentError, BadFileError
from ogive.sources.tables import delimited

NAN = np.nan
JOINED = 's\tv\n"Hello\t1\nplain\t2\nsaid"\t3\nend\t4\n'
STRAY = 's,v\n"a,1\nb",2\n5" disk,3\n'


@pytest.fixture
def read(tmp_path, caplog):
    """Return a file's values, and the notes on it other than those on columns left out."""

    def call(text, **options):
        caplog.clear()
        values = og.open(written(tmp_path / "t.csv", text.encode()), **options)[0]
        return values, " ".join(x for x in caplog.messages if not x.startswith("left out"))

    return call


@pytest.mark.parametrize(
    ("text", "option", "guess", "guessed", "other", "others"),
    [
        ("w h\n640 480\n", "delimiter", " ", [[640, 480]], ",", [[640480]]),
        ("n\n1 234\n5 678\n", "delimiter", ",", [[1234], [5678]], " ", [[1, 234], [5, 678]]),
        ("1,5\n2,5\n", "delimiter", ",", [[1, 5], [2, 5]], ";", [[1.5], [2.5]]),
        ("a\n1,5\n2,5\n", "delimiter", ";", [[1.5], [2.5]], ",", [[1, 5], [2, 5]]),
        ("s,400\na,0.5\n", "header", "none", [[400], [0.5]], 0, [[0.5]]),
        ("2019,2020\n1,2\n", "header", 0, [[1, 2]], "none", [[2019, 2020], [1, 2]]),
        ("a,7,b\n1,2,3\n", "header", 0, [[1, 2, 3]], "none", [[7], [2]]),
        ("x,NA\ny,2\n", "header", 0, [[2]], "none", [[NAN], [2]]),
        ("sep=;\n\n1;2\n3;4\n", "header", "none", [[1, 2], [3, 4]], 1, [[3, 4]]),
        ("a,b\n1.234,2\n", "decimal", ".", [[1.234, 2]], ",", [[1234, 2]]),
        ('a,b\n"1,234",2\n', "decimal", ".", [[1234, 2]], ",", [[1.234, 2]]),
        ('a,b\n"1,2",3\n', "decimal", ",", [[1.2, 3]], ".", [[3]]),
        (JOINED, "quote", '"', [[3], [4]], "none", [[1], [2], [3], [4]]),
        ('s,v\n"a,1\nb",2', "quote", '"', [[2]], "none", [[1], [2]]),
        (STRAY, "quote", "none", [[1], [2], [3]], '"', [[2], [3]]),
    ],
)
def test_a_guess_is_noted_with_both_readings(read, text, option, guess, guessed, other, others):
    values, notes = read(text)
    same(values, np.array(guessed, float))
    for value, expected in (guess, guessed), (other, others):
        assert f"{option}={value!r}" in notes
        values, left = read(text, **{option: value})
        same(values, np.array(expected, float))
        assert f"{option}=" not in left


@pytest.mark.parametrize(
    ("text", "option", "value", "expected"),
    [
        ("a;b\n1.234;1\n", "decimal", ".", [[1.234, 1]]),
        ("a;b\n1.234;1\n", "decimal", ",", [[1234, 1]]),
        ("a\tb\n1,234\t1\n", "decimal", ",", [[1.234, 1]]),
        ('t\tv\n"so\t1\nx\t2\n', "quote", "none", [[1], [2]]),
        ("t,v\na,1\nb,2\n'c,d',3\ne,4\n", "quote", "'", [[1], [2], [3], [4]]),
        ('t,v\n5" a,1\n' + "b,1\n" * 50 + '"c,d",1\n', "quote", '"', [[1]] * 52),
        ("178,class\n1,2,3\n4,5,6\n", "header", "none", [[1, 2, 3], [4, 5, 6]]),
    ],
)
def test_a_refusal_names_an_option_that_works(read, text, option, value, expected):
    with pytest.raises(BadFileError) as caught:
        read(text)
    assert f"{option}={value!r}" in str(caught.value)
    same(read(text, **{option: value})[0], np.array(expected, float))


@pytest.mark.parametrize(
    "text",
    [
        "a,b\n1,5\n2,5\n",
        "a,b\n1.234,0.5\n",
        "a;b\n1,5;2\n",
        "a b\n191 36\n",
        ",a\n0,1.5\n1,2.5\n",
        't,v\n"two\nlines",1\n"x, y",2\n',
        't\tv\n5" disk\t1\n"so" he said\t2\n',
        "name,v\nroom 5,1\nroom 6,2\n",
    ],
)
def test_a_file_with_one_reading_has_no_note(read, text):
    assert read(text)[1] == ""


@pytest.mark.parametrize(
    ("text", "remark", "options"),
    [
        ("Sales\n\na,b\n1,2\n", "('Sales'); header=1 confirms", {"header": 1}),
        ("id,size\n1,640 480\n", "thousands; decimal='.' confirms", {"decimal": "."}),
        ("a,b,c\n1,2,3\nTotal,2,3\n", "labelled 'Total', which counts as data", None),
    ],
)
def test_other_notes(read, text, remark, options):
    assert remark in read(text)[1]
    assert options is None or read(text, **options)[1] == ""


def test_a_row_of_units_is_pointed_out(read, caplog):
    text = "a,b\nm,kg\n1,2\n3,4\n"
    with pytest.raises(TypeError, match="no column of numbers"):
        read(text)
    assert "header=1 takes that row for the names" in caplog.text
    same(read(text, header=1)[0], [[1.0, 2.0], [3.0, 4.0]])


def test_a_guess_far_down_is_noted_as_it_is_read(read, monkeypatch):
    monkeypatch.setattr(delimited, "_SAMPLED", 1000)
    rows = "1,2\n" * 5000
    assert "such as '1,234'" in read(f'a,b\n{rows}1,"1,234"\n{rows}')[1]


def test_a_guess_is_noted_once_with_the_files_that_are_read(tmp_path, caplog):
    for name in "abc":
        written(tmp_path / f"{name}.csv", b"1.5,2,3\n")
    og.open(tmp_path, exclude="a.csv")
    [message] = caplog.messages
    assert "b.csv (like c.csv) has no header" in message


@pytest.mark.parametrize(
    ("text", "options"),
    [
        *(("1\t2\n", {"delimiter": x, "header": False}) for x in ("\t", r"\t", "tab", r"\s+")),
        *((" 1   2\n", {"delimiter": x, "header": "None"}) for x in (" ", "space", "whitespace")),
        *(("7:8\n1:2\n", {"delimiter": ":", "header": x}) for x in (0, True, np.int64(0))),
        *(('t,a,b\n"x,1,2\n', {"quote": x}) for x in ("none", False, "")),
        ("note, 1\n\n\n" * 3000 + "a,b\n1,2\n", {"header": 3000}),
        ("sep=;\na;b\n1;2\n", {"header": 0}),
    ],
    ids=lambda value: repr(value)[:50],
)
def test_options_are_taken_as_people_type_them(read, text, options):
    values, notes = read(text, **options)
    assert (values.tolist(), notes) == ([[1, 2]], "")


def test_a_decimal_comma_is_no_delimiter(read):
    same(read("1,5\n2,25\n", decimal=",")[0], [[1.5], [2.25]])


@pytest.mark.parametrize(
    "options",
    [
        *({"delimiter": x} for x in ("", ",,", "a", "\n", "§", 1)),
        *({"header": x} for x in (-1, "first", 0.5, [0, 1])),
        *({"decimal": x} for x in ("", ";", 1)),
        *({"quote": x} for x in (" ", "''", 3, True)),
        {"quote": ";", "delimiter": ";"},
    ],
    ids=repr,
)
def test_bad_options_are_refused(read, options):
    with pytest.raises(ArgumentError, match=f"{next(iter(options))} must"):
        read("a\n1\n", **options)


def test_a_header_past_the_end_is_refused(read):
    with pytest.raises(BadFileError, match="too few rows; header=2"):
        read("a\n1\n", header=2)


def test_options_reach_pickles_and_workers(tmp_path):
    distributed = pytest.importorskip("distributed")
    path = written(tmp_path / "t.csv", b"1:2:3\n" + b"'a:b':1.234:0,5\n" * 40_000)
    table = og.open(path, delimiter=":", header=0, decimal=",", quote="'")
    same(pickle.loads(pickle.dumps(table))[0][-1], [1234, 0.5])
    local = {"host": "127.0.0.1", "protocol": "tcp", "processes": False, "n_workers": 1}
    quiet = {"dashboard_address": None, "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}
    with (
        distributed.LocalCluster(local_directory=tmp_path, **local, **quiet) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        assert og.summarize(table, per="C", client=client).mean.tolist() == [1234, 0.5]
