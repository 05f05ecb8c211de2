"""Each kind of file is read right, or refused with a remedy that works."""

import gzip
import io
import zipfile

import numpy as np
import pandas as pd
import pytest
from group_helpers import slow
from pandas.testing import assert_frame_equal
from scipy.io import arff

import fairbench as fb
from fairbench.tables.cells import PANDAS_MISSING
from fairbench.tables.reading import read_with_notes

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

PEOPLE = pd.DataFrame(
    {
        "age": [39, 50, 38, 53, 28, 37, 49, 52],
        "sex": list("MMFMFFMF"),
        "gain": [2174.5, 0, 0, 14, 0, 3.25, 0, 0],
        "y": ["no", "no", "yes", "no", "yes", "no", "no", "yes"],
    }
)


@pytest.fixture
def read(tmp_path):
    def read(text, name="t.csv", **options):
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return fb.read_table(tmp_path / name, **options)

    return read


def random_table(rng):
    rows = rng.integers(6, 40)
    kinds = [
        lambda: rng.integers(18, 90, rows),
        lambda: rng.permutation(np.arange(rows) % 2),
        lambda: rng.normal(size=rows).round(2),
        lambda: rng.permutation(np.resize(["Female", "Male"], rows)),
        lambda: rng.choice(["north", "south", "east", "west"], rows),
    ]
    return pd.DataFrame({f"c{n}": kinds[rng.integers(5)]() for n in range(rng.integers(2, 7))})


@pytest.mark.parametrize("sep", [",", slow(" "), slow("\t")])
def test_a_header_is_told_from_a_person(sep, read):
    rng = np.random.default_rng(ord(sep))
    for _ in range(15):
        table = random_table(rng)
        assert_frame_equal(read(table.to_csv(index=False, sep=sep)), table)
        bare = table.to_csv(index=False, header=False, sep=sep)
        with pytest.raises(fb.InputError, match=r"no header.*names=.*header=None.*skiprows=0"):
            read(bare)
        assert_frame_equal(read(bare, names=list(table)), table)


def test_a_first_person_with_a_rare_category_is_no_header(read):
    bare = PEOPLE[["age", "sex"]].to_csv(index=False, header=False)
    with pytest.raises(fb.InputError, match="no header"):
        read(f"38,X\n{bare}")


@pytest.mark.parametrize(
    ("header", "bare"),
    [
        (
            "Review text",
            "A dull film about a farmer\nThe best of 1999\nWorth it for the music\n",
        ),
        (
            "Full Name,Email",
            "Ann Lee,ann@example.org\nBo Chan,bo@example.org\nCy Dole,cy@example.org\n",
        ),
        ("case,town", "A17,Paris\nB23,Rome\nC05,Oslo\n"),
        ("Name,Town", "Ann,Paris\nBo,Rome\nCy,Oslo\n"),
        ("sentence", "Great\nA dull film about a farmer\nWorth it for the music\n"),
    ],
)
def test_a_first_row_of_texts_that_never_repeat_is_no_header(header, bare, read):
    with pytest.raises(fb.InputError, match="no header"):
        read(bare, sep=",")
    frame = read(f"{header}\n{bare}", sep=",")
    assert (list(frame), len(frame)) == (header.split(","), 3)


@pytest.mark.parametrize("first", [[0], [1], [1, 1], [1, 2]])
def test_a_first_person_whose_values_count_up_is_no_header(first, read):
    table = pd.DataFrame([first, *np.eye(8, len(first), dtype=int)]).add_prefix("c")
    assert_frame_equal(read(table.to_csv()).iloc[:, 1:], table)


def test_the_remedies_for_a_missing_header(read, tmp_path):
    bare = PEOPLE.to_csv(index=False, header=False).replace(",", ", ")
    assert read(bare, header=None).shape == PEOPLE.shape
    assert len(read(bare, skiprows=0)) == len(PEOPLE) - 1
    with pytest.raises(fb.InputError, match="in either case with skiprows=1"):
        read(f"|1x3 Cross validator\n{bare}")
    with pytest.raises(fb.InputError, match="no header"):
        read(f",F,,yes\n{bare}")
    for names, message in (("abc", "more cells than"), ("abcde", "4 cells, and there are 5")):
        with pytest.raises(fb.InputError, match=message):
            read(bare, names=list(names))
    with pytest.raises(fb.InputError, match=r"no header.*Only fb\.read_table"):
        fb.load("adult", path=tmp_path / "t.csv")
    PEOPLE.to_excel(book := tmp_path / "t.xlsx", index=False, header=False)
    with pytest.raises(fb.InputError, match="no header"):
        fb.read_table(book)
    assert_frame_equal(fb.read_table(book, names=list(PEOPLE)), PEOPLE)


@pytest.mark.parametrize(
    "table",
    [
        PEOPLE[["sex", "y"]],
        PEOPLE[["age", "gain"]],
        PEOPLE["sex"],
        PEOPLE.set_axis(pd.MultiIndex.from_product([[0, 1], list("abcd")])),
        PEOPLE[["y"]].set_axis(pd.MultiIndex.from_product([[0, 1], list("abcd")])),
        PEOPLE.set_index(["sex", "y"]),
        PEOPLE.set_axis([2019, "sex", 2020, "y"], axis=1),
        pd.DataFrame(PEOPLE[["age", "gain"]].to_numpy()),
    ],
)
def test_what_pandas_writes_is_read_as_pandas_reads_it(table, read):
    assert_frame_equal(read(table.to_csv()), pd.read_csv(io.StringIO(table.to_csv())))


def test_no_value_moves_to_another_column(read):
    assert read("id,sex\n0,F,\n1,M,\n").to_dict("list") == {"id": [0, 1], "sex": ["F", "M"]}
    with pytest.raises(fb.InputError, match="spaces do not show which"):
        read(PEOPLE.to_csv(index=False, sep=" ") + "F 3 no\n")
    assert read("text\ngood film\nnot so good\nbad\n").shape == (3, 1)
    assert len(read("a,b\nx,1\n?,?\ny,2\n")) == 3


def test_spaces_separate_cells_that_hold_commas(read):
    frame = read('sex name pay\nF "Li, A" 1,5\nM "Bo, C" 2,25\n')
    assert frame.iloc[0].tolist() == ["F", "Li, A", 1.5]
    assert read("full name, age\nAl Bo, 3\nCy Do, 4\n")["age"].tolist() == [3, 4]
    assert read("a::b\nx::1\n", sep="::", engine="python")["b"].tolist() == [1]


def test_a_repeated_column_is_kept_once_unless_its_values_differ(read):
    text = "sex,decile,priors,decile,decile.5\nF,1,0,1,9\nM,7,3,7,9\n"
    with pytest.warns(UserWarning, match="'decile' is there more than once"):
        assert list(read(text)) == ["sex", "decile", "priors", "decile.5"]
    with pytest.raises(fb.InputError, match=r"different values.*skiprows=0"):
        read(text + "F,4,1,5,9\n")
    assert read(text + "F,4,1,5,9\n", skiprows=0)["decile.1"].tolist() == [1, 7, 5]


@pytest.mark.parametrize("encoding", ["cp1252", "utf-8", "utf-16"])
def test_symbols_do_not_hide_an_encoding(encoding, tmp_path):
    text = "sex,band\n" + "F,£30k–£40k\nM,€5–€10\n" * 20
    (tmp_path / "t.csv").write_bytes(text.encode(encoding))
    assert set(read_with_notes(tmp_path / "t.csv")[0]["band"]) == {"£30k–£40k", "€5–€10"}


def test_a_relative_of_windows_1252_is_not_misread_in_silence(read):
    raw = ("sex,town\n" + "F,Łódź\nM,Plzeň\nF,Brno\n" * 20).encode("cp1250")
    with pytest.warns(UserWarning, match="read as Windows-1252.*encoding='cp1250'"):
        read(raw)
    assert set(read(raw, encoding="cp1250")["town"]) == {"Łódź", "Plzeň", "Brno"}


def test_valid_utf_8_is_never_taken_for_another_encoding(read):
    table = PEOPLE.assign(name=["嚼获炕交" * 4, *["Al Smith"] * 7])
    assert_frame_equal(read(table.to_csv(index=False)), table)


def test_a_spreadsheets_errors_and_infinity_leave_a_column_numbers(read):
    assert read("g,x\na,1\nb,#DIV/0!\na,inf\n")["x"].fillna(0).tolist() == [1, 0, np.inf]


@pytest.mark.parametrize("encoding", ["cp1251", "utf-16-le"])
def test_another_encoding_is_asked_for(encoding, read):
    raw = ("sex,город\n" + "жен,Москва\nмуж,Казань\n" * 20).encode(encoding)
    with pytest.raises(fb.InputError, match="encoding="):
        read(raw)
    assert read(raw, encoding=encoding).iloc[0].tolist() == ["жен", "Москва"]


def test_stray_quotes_merge_no_rows(read):
    texts = ['"Great, he said', "fine", '"Dull" film', 'a 12" record', '"never closed', "good"]
    table = pd.DataFrame({"text": texts, "y": [1, 1, 0, 1, 0, 1]})
    plain = "text\ty\n" + "".join(f"{text}\t{y}\n" for text, y in table.to_numpy())
    assert_frame_equal(read(plain, "t.tsv"), table)
    table.loc[1, "text"] = "two\nlines"
    for sep in ",\t":
        assert_frame_equal(read(table.to_csv(index=False, sep=sep)), table)
    for text in ('text\ty\n"a\t1\nb\t0\nc"\t1\n', 'text,y\n"a,1\nb,0\n"c,1\n'):
        with pytest.raises(fb.InputError, match=r"line 2 makes one row of 3 lines.*quoting=3"):
            read(text)
        assert read(text, quoting=3)["y"].tolist() == [1, 0, 1]
    assert len(read('text\ty\n"a\t1\nb"\t0\n', quoting=0)) == 1


@pytest.mark.parametrize("rest", ["", "4,F,ok\n5,M,so\n6,F,no,1\n7,M,oh,0\n"])
def test_stray_quotes_merge_no_rows_of_a_ragged_file(rest, read):
    last = '3,M,fine"\n' if rest else '3,M,fine",1\n'
    text = f'id,sex,text,y\n0,F,good,1\n1,M,"dull,0\n2,F,bad\n{last}{rest}8,F,ah,1\n9,F,eh,1\n'
    with pytest.raises(fb.InputError, match=r"line 3 makes one row of 3 lines.*quoting=3"):
        read(text)
    assert len(read(text, quoting=3)) == text.count("\n") - 1


@pytest.mark.parametrize("place", range(4))
def test_a_cell_of_several_lines_is_no_stray_quote(place, read):
    table = PEOPLE[["age", "sex", "y"]].copy()
    table.insert(place, "letter", ["Dear Sir,\nno, thanks.\nYours,\nAnn", *"abcdefg"])
    assert_frame_equal(read(table.to_csv(index=False)), table)


ARFF = """% a comment
@RELATION people
@attribute 'the age' NUMERIC
@attribute sex {F, M}
@attribute job {'no skill',skilled}
@attribute y {0,1}
@data
31,F,'no skill',1
% another
?,M,skilled,0
"""


def test_arff(read):
    theirs = pd.DataFrame(arff.loadarff(io.StringIO(ARFF))[0])
    for frame in (read(ARFF, "t.arff"), read(gzip.compress(ARFF.encode()), "t.arff.gz")):
        assert_frame_equal(frame[["the age"]], theirs[["the age"]])
        assert frame["job"].tolist() == theirs["job"].str.decode("ascii").tolist()
        assert (frame["y"].tolist(), frame["y"].dtype) == ([1, 0], "category")
    strings = "@relation r\n@attribute a string\n@attribute b string\n@data\n"
    frame = read(strings + "'Zoë, O\\'Neil' , \"007\"\r\n'?',?\n", "t.txt")
    assert frame.fillna("").to_numpy().tolist() == [["Zoë, O'Neil", "007"], ["?", ""]]
    for last, message in (("{1 M}", "sparse"), ("1,M", "line 11 has 2"), ("1,X,skilled,0", "'X'")):
        with pytest.raises(fb.InputError, match=message):
            read(ARFF + last, "t.arff")


def test_stata_and_feather(tmp_path):
    table = PEOPLE.assign(sex=PEOPLE["sex"].astype("category"), y=PEOPLE["y"].shift())
    table.to_stata(tmp_path / "t.dta", write_index=False)
    table.to_feather(tmp_path / "t.feather")
    for file in tmp_path.iterdir():
        assert fb.read_table(file).to_csv() == table.to_csv()
        assert fb.read_table(file)["y"].isna().sum() == 1
        with pytest.raises(fb.InputError, match="skiprows is not for this kind"):
            fb.read_table(file, skiprows=1)


def test_spss_and_sas(tmp_path):
    pyreadstat = pytest.importorskip("pyreadstat")
    coded, labels = PEOPLE.assign(sex=(PEOPLE["sex"] == "F") + 1), {"sex": {1: "M", 2: "F"}}
    pyreadstat.write_sav(coded, tmp_path / "t.sav", variable_value_labels=labels)
    pyreadstat.write_xport(PEOPLE, tmp_path / "t.xpt", file_format_version=5)
    for file in tmp_path.iterdir():
        assert fb.read_table(file).to_dict("list") == PEOPLE.to_dict("list")


def test_a_parquet_folder_and_labels_as_bytes(tmp_path):
    people = PEOPLE.assign(sex=PEOPLE["sex"].shift())
    table = people.assign(y=people["y"].str.encode("ascii"), photo=b"\xff\xd8")
    table.to_parquet(tmp_path / "people", partition_cols=["sex"], index=False)
    frame = fb.read_table(tmp_path / "people").sort_values("age", ignore_index=True)
    assert_frame_equal(frame[list(PEOPLE)], people.sort_values("age", ignore_index=True))
    assert set(frame["photo"]) == {b"\xff\xd8"}
    with pytest.raises(fb.InputError, match="a folder without Parquet files"):
        fb.read_table(tmp_path)


def test_a_workbook_with_a_read_me_and_merged_cells(tmp_path):
    table = PEOPLE.sort_values("sex", ignore_index=True)[["sex", "age", "gain", "y"]]
    with pd.ExcelWriter(path := tmp_path / "t.xlsx") as book:
        pd.Series(["Staff", "Ask HR"]).to_excel(book, sheet_name="Read me", index=False)
        table.set_index(["sex", "age"]).to_excel(book, sheet_name="Data", startrow=1)
    frame, (note,) = read_with_notes(path)
    assert_frame_equal(frame, table)
    assert "only 'Data' holds a table" in note
    assert_frame_equal(fb.read_table(path, sheet_name=1), table)
    with pytest.raises(fb.InputError, match="Did you mean 'Data'"):
        fb.read_table(path, sheet_name="data")


def test_merged_cells_of_an_opendocument_sheet(tmp_path):
    def cell(text, rows=1):
        kind = f'office:value-type="string" table:number-rows-spanned="{rows}"'
        return f"<table:table-cell {kind}><text:p>{text}</text:p></table:table-cell>"

    def sheet(name, *rows):
        margin = '<table:table-cell table:number-columns-repeated="2"/>'
        top = f'<table:table-row table:number-rows-repeated="2">{margin}</table:table-row>'
        body = "".join(f"<table:table-row>{margin}{row}</table:table-row>" for row in rows)
        return f'<table:table table:name="{name}">{top}{body}</table:table>'

    covered, empty = "<table:covered-table-cell/>", "<table:table-cell/>"
    rows = cell("F", 2) + cell("no"), covered + cell("yes", 2), cell("M") + covered
    people = sheet("people", cell("sex") + cell("y"), *rows, empty + cell("no"))
    with zipfile.ZipFile(path := tmp_path / "t.ods", "w") as book:
        book.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        book.writestr("META-INF/manifest.xml", "<manifest:manifest/>")
        other = sheet("other", empty, cell("long", 9))
        book.writestr("content.xml", f"<office:spreadsheet>{other}{people}</office:spreadsheet>")
    assert fb.read_table(path, sheet_name="people").fillna("").to_dict("list") == {
        "sex": ["F", "F", "M", ""],
        "y": ["no", "yes", "yes", "no"],
    }


def test_words_that_pandas_takes_for_missing_are_so_on_request(read):
    text = "word,n\n" + "".join(f"{word},1\n" for word in [*PANDAS_MISSING, "some"])
    assert read(text)["word"].notna().all()
    assert read(text, keep_default_na=True)["word"].dropna().tolist() == ["some"]
