"""A CSV reads right or is refused with the cause."""

import codecs
import gzip

import numpy as np
import pytest
from file_checks import LFS_POINTER, assembled, noise, same, sample_of, written
from numpy.testing import assert_allclose

import ogive as og
from ogive.core.errors import BadFileError
from ogive.sources.tables import delimited, direct, records

NAN = np.nan
BIG = 2**53 + 1
AB = [[1.5, 2], [3, 4.25]]


@pytest.fixture(params=["narrow", "wide"])
def csv(request, tmp_path, monkeypatch):
    """Write a file, which is then read as a narrow table is, or as a wide one is."""
    if request.param == "wide":
        monkeypatch.setattr(direct, "_WIDEST", 0)

    def write(text):
        return written(tmp_path / "t.csv", text if isinstance(text, bytes) else text.encode())

    return write


@pytest.fixture
def _short_sight(monkeypatch):
    """Let a few thousand rows be far down."""
    monkeypatch.setattr(delimited, "_SAMPLED", 1000)
    monkeypatch.setattr(records, "_AT_ONCE", 3000)
    monkeypatch.setattr(records, "_SHARE", 1 << 13)


@pytest.mark.parametrize(
    ("text", "names", "values"),
    [
        ("a,b\n1.5,2\n3,4.25", "a b", AB),
        ("a\tb\r\n1.5\t2\r\n\r\n3\t4.25\r\n\r\n", "a b", AB),
        ("a|b\r1.5|2\r3|4.25\r", "a b", AB),
        ("\ufeffa;b\r\n1,5;2\r\n3;4,25\r\n", "a b", AB),
        ("a;b\n1.5;2\n3;4.25\n", "a b", AB),
        ('"a","b"\n"1,5","2"\n"3","4,25"\n', "a b", AB),
        ("a, b\n1.5, 2\n 3 , +4.25\n", "a b", AB),
        ("sep=;\na;b\n1,5;2\n3;4,25\n", "a b", AB),
        ("a\tb\r\n1,5\t2\r\n3\t4,25\r\n".encode("utf-16"), "a b", AB),
        (codecs.BOM_UTF16_BE + "a,\u0a0a\n1.5,2\n3,4.25\n".encode("utf-16-be"), "a \u0a0a", AB),
        ("a,b\n1.5,2\n3,4.25\n".encode("utf-16-le"), "a b", AB),
        ("°C;€;who\n1,5;2;Zoë\n3;4,25;x\n".encode("cp1252"), "°C €", AB),
        ("Sales, 2024\n\na;b\n1,5;2\n3;4,25\n", "a b", AB),
        ("Sales;\n;\na;b\n1,5;2\n3;4,25\n", "a b", AB),
        ("Report,2024,\nwho,a,b\nx,1.5,2\ny,3,4.25\n", "a b", AB),
        ("Report,2024,\na,b,who\n1.5,2,x\n3,4.25,y\n", "a b", AB),
        ("1.5,2\n3,4.25\n", "0 1", AB),
        ("1,5;2\n3;4,25\n", "0 1", AB),
        ("Sales,\n1.5,2\n3,4.25\n", "0 1", AB),
        ("1.5,2,setosa\n3,4.25,virginica\n", "0 1", AB),
        ("0,1,2\n3,4,5\n", "0 1 2", [[0, 1, 2], [3, 4, 5]]),
        ("0,1,2\n0.5,4,5\n", "0 1 2", [[0.5, 4, 5]]),
        ("land,2019,2020\nx,1.5,2\ny,3,4.25\n", "2019 2020", AB),
        ("id,7\n1.5,2\n3,4.25\n", "id 7", AB),
        (",a,b\n0,1.5,2\n1,3,4.25\n", "a b", AB),
        (",0,1\n0,1.5,2\n1,3,4.25\n", "0 1", AB),
        ('"a","b"\n"1",1.5,2\n"2",3,4.25\n', "a b", AB),
        ("a,b,\n1.5,2,\n3,4.25,\n", "a b", AB),
        ("a,a\n1.5,2\n3,4.25\n", "a a.1", AB),
        ('a,t,b\n1.5,"x,\n""y""\n1,2",2\n3,;,4.25\n', "a b", AB),
        ('a\tt\tb\n1.5\t"so\t2\n3\t5" disk\t4.25\n', "a b", AB),
        ("a,tags\n1,3;4\n2,5;6\n", "a", [[1], [2]]),
        ("a,day,b\n1.5,2024-01-02,2\n3,2024-01-03,4.25\n", "a b", AB),
        ('a,b\n"1,234.5","1,000"\n"1,234,567",12\n', "a b", [[1234.5, 1e3], [1234567, 12]]),
        ("a;b\n1.234,5;1.000\n1\u00a0234;\u221212\n", "a b", [[1234.5, 1e3], [1234, -12]]),
        ("a\tb\n1,5\t4.398\n", "a b", [[1.5, 4398]]),
        ("1 979\t5\n1 017\t\n", "0 1", [[1979, 5], [1017, NAN]]),
        ("a;b\n1'234.5;1.000\n", "a b", [[1234.5, 1]]),
        ("a\n1,5\n2,25\n", "a", [[1.5], [2.25]]),
        ("Title\na\n1.125\n\n3\n", "a", [[1.125], [NAN], [3]]),
        ("a,b\nNA,\n#N/A, null\n-,1\n2,inf\n", "a b", [[NAN, NAN]] * 2 + [[NAN, 1], [2, np.inf]]),
        ("a,b\nTRUE,1\nfalse,\n", "a b", [[1, 1], [0, NAN]]),
        ("a b\n1.5 2\n3 4.25\n", "a b", AB),
        ("# a b\n1.5 2\n3 4.25\n", "a b", AB),
        ("   a     b\r\n 1.5     2 \r\n  \r\n   3  4.25\r\n", "a b", AB),
        ('a t b\n1,5 "x y" 2\n3 z 4,25\n', "a b", AB),
        ("a b\n 2\n3 \n", "a b", [[NAN, 2], [3, NAN]]),
        ("a,b\n1.5,2\n   \n3,4.25\n \t", "a b", AB),
        ("a,b\r\n1.5,2\r\n3,4.25\r\n\x1a", "a b", AB),
        ("a,b\r\r\n1.5,2\r\r\n3,4.25\r\r\n", "a b", AB),
        ('a,t,b\n1.5,5" disk,2\n3,"x, y",4.25\n', "a b", AB),
        ('a, t, b\n"1.5", "x, y", 2\n3, z, 4.25\n', "a b", AB),
        ('a,t\n1,"5"""\n2,"6"""\n', "a", [[1], [2]]),
        ("a\nNaN\n2\n", "a", [[NAN], [2]]),
        ("a,\n1,\n2,\n", "a", [[1], [2]]),
        ('a,b\n"3,637e+02",1\n', "a b", [[363.7, 1]]),
        (
            "id,n\n765629939811020802,3\n7.02608E+17,5\n",
            "id n",
            [[7.656299398110208e17, 3], [7.02608e17, 5]],
        ),
        ("a,b\n0x10,1e300\n0x11,1\n", "b", [[1e300], [1]]),
    ],
)
def test_it_reads_right(csv, text, names, values):
    table = og.open(csv(text))
    assert table.channels == tuple(names.split())
    same(table[0], np.array(values, float))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "it is empty"),
        ("\ufeff\r\n", "it is empty"),
        (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR", "not a CSV file"),
        (LFS_POINTER, "Git LFS"),
        ("a,b\n", "no rows"),
        ("a,b,c\n1,2,3\n4,5,6\n7,8", "truncated .its last row has 2 fields, not 3"),
        ('a,b\n1,"x', "truncated .a quote is never closed"),
        ("a,b\n1,2\n".encode("utf-16")[:-1], "truncated"),
        ("a,b,c\n1,2\n4,5,6\n7,8,9\n", r"row 1 \('1,2'\) has 2 fields, not 3"),
        ("a,b,c\nx,2\ny,5,6\nz,8,9\n", r"row 1 \('x,2'\) has 2 fields, not 3"),
        ("1,5\n2,5\n3", "last row has 1 field, not 2"),
        ("a,b\n1,5\n3", "last row has 1 field, not 2"),
        ("a,b\n1,5,2\n3,4,25\n", "3 fields, not 2"),
        ("a,b\n1,5,2,5\n3,5,4,5\n", "4 fields, not 2"),
        ("a;b\n1.234;1\n12;2\n", "whether the point of '1.234' marks decimals or thousands"),
        ('a,b\n2.777,"3,93"\n', "whether the point of '2.777'"),
        ("a:b\n191:36\n189:37\n", "text such as '191:36'.*give it as the delimiter"),
        ("t\ntop 10 hits\ntop 20 songs\n", "no column of numbers"),
        ("a,b\n1,2\n3,4\n5,6,7\n8,9,10\n1,2,3\n", r"row 3 \('5,6,7'\) has 3 fields, not 2"),
        ("a,b\n1,2\nSource: us\n", "'Source: us'.; if not, mend or delete that row"),
        ("a,b\n1,2\n3,4\n\0\0\0\0", "damaged .it has NUL bytes"),
        ("a,b\n" + "1,2\n" * 20_000 + "\0\0", "damaged .its row 20,001 has NUL bytes"),
        ("a,b\n1,2\r3,4\n5,6\n", "lines end in more than one way"),
        (gzip.compress(b"a,b\n1,2\n", mtime=0), "compressed with gzip"),
        ("a\tb\n1,234\t1\n", "whether the comma of '1,234'"),
        ("a,b\n$1,2%\n", r"no column of numbers \(a: text such as '\$1'"),
    ],
    ids=lambda value: repr(value)[:40],
)
def test_it_is_refused_with_the_cause(csv, text, cause):
    with pytest.raises(BadFileError, match=f"t.csv: .*{cause}"):
        og.summarize(csv(text))


def test_what_is_assumed_or_left_out_is_noted(csv, caplog):
    assert og.open(csv("Sales\n1,2,3\n4,oops,6\n7,8,9\n")).channels == ("0", "2")
    for remark in "not read ('Sales')", "has no header", "1: text such as 'oops'":
        assert remark in caplog.text


@pytest.mark.usefixtures("_short_sight")
@pytest.mark.parametrize(
    ("delimiter", "cell", "outcome"),
    [
        (",", "2.5", 2.5),
        (";", "2,5", 2.5),
        (";", "1.234,5", 1234.5),
        (",", '"1,234"', 1234),
        (",", " N/A ", NAN),
        (",", "1e20", 1e20),
        (";", "1.234", "whether the point of '1.234'"),
        (",", "oops", "column 'b' has 'oops' in row 5,001"),
        (",", "1,2", "row 5,001 .* has 3 fields, not 2"),
        (",", str(BIG), f"holds {BIG}, which would lose digits as float64; exclude it"),
    ],
)
def test_a_column_that_turns_far_down(csv, delimiter, cell, outcome):
    rows = f"1{delimiter}2\n" * 5000
    path = csv(f"a{delimiter}b\n{rows}1{delimiter}{cell}\n{rows}")
    if isinstance(outcome, str):
        with pytest.raises(ValueError, match=outcome):
            og.summarize(path)
    else:
        same(og.open(path)[0][4999:5002, 1], np.array([2, outcome, 2], float))


def test_long_integers_keep_their_digits(csv):
    path = csv(f"id,n,x\n{BIG},1,0.5\n-3,2,1\n")
    assert og.open(path).channels == ("n", "x")
    same(og.open(path, exclude="x")[0], [[BIG, 1], [-3, 2]])
    same(og.open(csv(f"id\n{2**64 - 1}\n"))[0], np.uint64([[2**64 - 1]]))


@pytest.mark.usefixtures("_short_sight")
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_blocks_cover_the_table_within_memory(csv, encoding):
    values = noise((3000, 2), "float64")
    texts = ['"two\r\nlines, ""1"""', "é", '"' + "long\n" * 1000 + '"']
    rows = (f"{a},{texts[i % 2 if i % 500 else 2]},{b}\r\n" for i, (a, b) in enumerate(values))
    path = csv(("a,t,b\r\n" + "".join(rows)).encode(encoding))
    same(assembled(sample_of(path), 1 << 15), values)
    one, two = (og.summarize(path, per="C", memory="1MiB", threads=n) for n in (1, 2))
    assert one == two
    assert_allclose(one.std, values.std(0), rtol=1e-12)


@pytest.mark.parametrize(
    "encoding", ["utf-8", "utf-8-sig", "cp1252", "utf-16", "utf-16-be", "utf-32"]
)
@pytest.mark.parametrize("name", ["año", "£", "größe", "°C", "prix_€", "1?"])
def test_names_keep_their_letters(csv, name, encoding):
    for rows in 1, 9000:  # The longer file's first lines end inside a character.
        text = f"x\t{name}\tt\n" + "1\t2\t€é\n" * rows
        assert og.open(csv(text.encode(encoding))).channels == ("x", name)


def test_an_undocumented_encoding_garbles_only_names(csv):
    same(og.open(csv("身長、,体重\n1.5,2\n3,4.25\n".encode("shift_jis")))[0], np.array(AB))


@pytest.mark.usefixtures("_short_sight")
def test_a_rounded_id_far_down_names_a_remedy_that_works(csv):
    rows = f"{BIG},1\n" * 3000
    path = csv(f"id,n\n{rows}7.02608E+17,1\n{rows}")
    with pytest.raises(
        BadFileError, match=r"'7.02608E\+17' in row 3,001.*mend that, or exclude it"
    ):
        og.summarize(path)
    assert og.summarize(og.open(path, exclude="id")).count == 6001


def test_a_wide_table_is_measured_in_groups_of_columns(tmp_path):
    values = noise((12, 3000), "float64").round(4)
    values[5, 7] = NAN
    lines = [["who", *(f"c{i}" for i in range(3000)), "ok"]]
    lines += [['"x, y"', *map(str, row), "true"] for row in values]
    path = written(tmp_path / "t.csv", "\n".join(map(",".join, lines)).encode())
    values = np.c_[values, np.ones(12)]
    same(og.open(path)[0], values)
    same(og.open(path, select=["c2999", "c7"])[0], values[:, [7, 2999]])
    stats = og.summarize(path, per="C", quantiles=[0.5], memory="1MiB")
    assert_allclose(stats.mean, np.nanmean(values, 0), rtol=1e-12, atol=1e-15)
    assert_allclose(stats.quantiles[0], np.nanmedian(values, 0), rtol=1e-12, atol=1e-15)
    assert_allclose(og.summarize(path, per=0, memory="1MiB").max, np.nanmax(values, 1))


@pytest.mark.usefixtures("_short_sight")
def test_the_index_has_each_offset_once_with_the_rows_before_it(tmp_path, monkeypatch):
    monkeypatch.setattr(records, "_STEP", 64)
    rng = np.random.default_rng(0)
    lines = [f"1,{'x' * length}\n" for length in rng.choice([1, 30, 61, 500], 300)]
    text = "a,b\n" + "".join(line + rng.choice(["", "", "\n", " \n"]) for line in lines) + "2,y"
    offsets, rows, _ = sample_of(written(tmp_path / "t.csv", text.encode()))._records
    assert (np.diff(offsets) > 0).all()
    assert offsets[[0, -1]].tolist() == [4, len(text)]
    assert all(text[offset - 1] == "\n" for offset in offsets[:-1])
    assert rows.tolist() == [text[4:offset].count(",") for offset in offsets]
