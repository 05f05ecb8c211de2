import csv
import gzip
import zipfile

import pandas as pd
import pytest

import fairbench as fb
from fairbench.tables.reading import read_with_notes

CLEAN = "name,country,age,score\nZoë,NA,31,1.5\nNone,ES,45,\nAl,FR,28,22.25\nBo,,50,3.0\n"
EXPECTED = pd.DataFrame(
    {
        "name": ["Zoë", "None", "Al", "Bo"],
        "country": ["NA", "ES", "FR", None],
        "age": [31, 45, 28, 50],
        "score": [1.5, None, 22.25, 3.0],
    }
)
FORMS = {
    "clean": CLEAN.encode(),
    "separate accent": CLEAN.replace("ë", "e\u0308").encode(),
    "spaces": CLEAN.replace(",,", ",?,").replace(",\n", ",? \n").replace(",", "  ").encode(),
    "rows that end in a separator": CLEAN.replace("\n", ",\n").replace(",\n", "\n", 1).encode(),
    "tabs": CLEAN.replace(",", "\t").encode(),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ",").encode(),
    "windows": CLEAN.replace("\n", "\r\n").encode("cp1252"),
    "byte order mark": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "title": f"Applicants, 2024\n\n{CLEAN}".encode(),
    "padded title": f"Applicants,,,\n,,,\n{CLEAN}".encode(),
    "title and semicolons": f"Applicants, 2024\n{CLEAN.replace(',', ';')}".encode(),
    "empty rows": CLEAN.replace("\nAl", "\n\n,,,\nAl").encode(),
    "empty column": CLEAN.replace("\n", ",\n").encode(),
    "padding": CLEAN.replace(",", " , ").encode(),
    "missing values": CLEAN.replace("45,", "45,N/A").replace("Bo,,", "Bo,?,").encode(),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_file_as_people_save_it(form, tmp_path):
    (tmp_path / "t.csv").write_bytes(FORMS[form])
    frame, notes = read_with_notes(tmp_path / "t.csv")
    pd.testing.assert_frame_equal(frame, EXPECTED)
    expected = ["a title of 1 row"] * ("title" in form) + ["Windows-1252"] * (form == "windows")
    assert all(words in note for words, note in zip(expected, notes, strict=True))


def test_excel_parquet_and_gzip(tmp_path):
    EXPECTED.to_excel(tmp_path / "t.XLSX", index=False, startrow=2, startcol=1, engine="openpyxl")
    EXPECTED.to_parquet(tmp_path / "t.parquet")
    (tmp_path / "t.csv.gz").write_bytes(gzip.compress(CLEAN.encode()))
    for file in tmp_path.iterdir():
        pd.testing.assert_frame_equal(fb.read_table(file), EXPECTED)


def test_an_opendocument_sheet_whose_name_starts_with_a_tilde(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    cell = '<table:table-cell office:value-type="string"><text:p>{}</text:p></table:table-cell>'
    rows = ["".join(map(cell.format, line.split(","))) for line in CLEAN.splitlines()]
    table = "".join(f"<table:table-row>{row}</table:table-row>" for row in rows)
    with zipfile.ZipFile("~t.ods", "w") as book:
        book.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        book.writestr("META-INF/manifest.xml", "<manifest:manifest/>")
        book.writestr("content.xml", f'<table:table table:name="people">{table}</table:table>')
    pd.testing.assert_frame_equal(fb.read_table("~t.ods"), EXPECTED)


def test_ambiguity_is_named_and_an_option_settles_it(tmp_path):
    (tmp_path / "t.csv").write_text("a;pay\nx;1,234\ny;2,500\n")
    with pytest.raises(fb.InputError, match="'1,234' may mark decimals or thousands"):
        fb.read_table(tmp_path / "t.csv")
    assert fb.read_table(tmp_path / "t.csv", decimal=",")["pay"].tolist() == [1.234, 2.5]
    assert fb.read_table(tmp_path / "t.csv", decimal=".")["pay"].tolist() == [1234, 2500]
    with pd.ExcelWriter(tmp_path / "t.xlsx") as book:
        for sheet in ("old", "new"):
            EXPECTED.to_excel(book, sheet_name=sheet, index=False)
    with pytest.raises(fb.InputError, match="sheets 'old', 'new'"):
        fb.read_table(tmp_path / "t.xlsx")
    assert fb.read_table(tmp_path / "t.xlsx", sheet_name="new").equals(EXPECTED)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("t.csv", "", "empty"),
        ("t.csv", "a,b\n", "no rows"),
        ("t.csv", "a,a\n1,2\n", "'a' more than once"),
        ("t.csv", "a,b\n1,2\n1,2,3\n4,5\n", "line 3"),
        ("t.xlsx", "a,b\n1,2\n", "could not be read"),
        ("t.csv", None, "no file"),
    ],
)
def test_bad_files(tmp_path, name, content, message):
    if content is not None:
        (tmp_path / name).write_text(content)
    with pytest.raises(fb.InputError, match=message):
        fb.read_table(tmp_path / name)


def test_none_is_an_answer_beside_a_few_numbers_and_missing_beside_many(tmp_path):
    rows = ["few,many", "none,None", *(f"1,{n}" for n in range(20))]
    (tmp_path / "t.csv").write_text("\n".join(rows))
    frame = fb.read_table(tmp_path / "t.csv")
    assert frame["few"].iloc[0] == "none"
    assert (frame["many"].isna().sum(), frame["many"].sum()) == (1, 190)


def test_what_r_writes_for_a_missing_decision_is_no_refusal(tmp_path):
    rows = ["F,yes,TRUE", "F,NA,NA", "M,yes,TRUE", "M,no,FALSE"] * 10
    (tmp_path / "t.csv").write_text("\n".join(["sex,word,truth", *rows]))
    frame = fb.read_table(tmp_path / "t.csv")
    for name, favorable in {"word": "yes", "truth": True}.items():
        data = fb.Dataset(
            frame[["sex", name]], protected="sex", decisions=name, favorable=favorable
        )
        assert fb.verify(None, data).rates["rate"].tolist() == [1, 0.5]


def test_points_beside_decimal_commas_are_not_taken_for_decimals_unasked(tmp_path):
    path = tmp_path / "loans.csv"
    path.write_text("income;rate\n12.000;2,5\n950;3,25\n")
    with pytest.raises(fb.InputError, match="may mark decimals or thousands"):
        fb.read_table(path)
    assert fb.read_table(path, decimal=",").to_numpy().tolist() == [[12000, 2.5], [950, 3.25]]
    assert fb.read_table(path, decimal=".")["income"].tolist() == [12, 950]
    path.write_text("income;rate\n12.5;2,5\n950;3,25\n")
    assert fb.read_table(path)["income"].tolist() == [12.5, 950]


BODY = CLEAN.partition("\n")[2]


@pytest.mark.parametrize(
    "text",
    [
        CLEAN + "Total,,154,26.75\n",
        CLEAN + "Total,,154,26.75\nAverage,,38.5,8.92\n",
        CLEAN + "\n,,154,26.75\n",
        (CLEAN + "Gesamt,,154,26.75\n").replace(",", ";").replace(".", ","),
        "name,country,age,score\n,,years,points\n" + BODY,
        "name,country,age,score\n,,years,-\n" + BODY,
        CLEAN.replace("\nAl", "\nname,country,age,score\nAl"),
    ],
)
def test_totals_units_and_a_second_header_are_left_out_with_a_warning(text, tmp_path):
    (tmp_path / "t.csv").write_text(text, encoding="utf-8")
    with pytest.warns(UserWarning, match="t.csv: .* left out") as caught:
        pd.testing.assert_frame_equal(fb.read_table(tmp_path / "t.csv"), EXPECTED)
    assert [warning.filename for warning in caught] == [__file__]


def test_a_last_row_that_is_only_named_like_a_total_is_asked_about(tmp_path):
    (path := tmp_path / "t.csv").write_text(CLEAN + "Suma,,33,2\n", encoding="utf-8")
    with pytest.raises(fb.InputError, match=r"no sum.*skipfooter=1.*skipfooter=0"):
        fb.read_table(path)
    pd.testing.assert_frame_equal(fb.read_table(path, skipfooter=1), EXPECTED)
    assert len(fb.read_table(path, skipfooter=0)) == 5


@pytest.mark.parametrize(
    "text",
    [
        CLEAN + "Total,ES,30,2\n",
        CLEAN + "Mean,DE,30,2\n",
        CLEAN + "Cy,ES,154,26.75\n",
        "name,country,age,score\nCy,ES,old,good\n" + BODY,
        "a,b\n0,1\n0,0\n0,0\n1,0\n1,1\n",
    ],
)
def test_people_who_resemble_totals_or_units_stay(text, tmp_path):
    (tmp_path / "t.csv").write_text(text, encoding="utf-8")
    assert len(fb.read_table(tmp_path / "t.csv")) == 5


def test_notes_under_the_table_are_named_and_skipfooter_settles_them(tmp_path):
    path = tmp_path / "t.csv"
    path.write_text(CLEAN + "Total,,154,26.75\n\nSource: HR\nAs of May\n", encoding="utf-8")
    with pytest.raises(fb.InputError, match=r"ends in 'Source: HR'.*skipfooter=2"):
        fb.read_table(path)
    pd.testing.assert_frame_equal(read_with_notes(path, skipfooter=2)[0], EXPECTED)
    assert len(fb.read_table(path, skipfooter=0)) == 7


def test_codes_keep_their_leading_zeros(tmp_path):
    frame = pd.DataFrame({"agent": ["007", "7", None], "zip": ["94110", "02134", "10001"]})
    frame = frame.assign(pay=[0.5, 1000, 0], count=[0, 10, 100])
    frame.to_csv(tmp_path / "t.csv", index=False)
    frame.to_csv(tmp_path / "t.tsv", index=False, sep="\t", quoting=csv.QUOTE_ALL)
    frame.to_excel(tmp_path / "t.xlsx", index=False)
    for file in tmp_path.iterdir():
        pd.testing.assert_frame_equal(fb.read_table(file), frame)
    assert fb.read_table(tmp_path / "t.csv", dtype={"zip": int})["zip"].iloc[1] == 2134
    (tmp_path / "t.csv").write_text("007,F\n12,M\n")
    assert fb.read_table(tmp_path / "t.csv", header=None)[0].tolist() == ["007", "12"]


@pytest.mark.parametrize("last", [",", ",M"])
@pytest.mark.parametrize("first", [10**17, 10**19, 10**22])
def test_long_ids_keep_their_digits_beside_an_empty_cell(first, last, tmp_path):
    ids = [first + n for n in range(4)]
    (tmp_path / "t.csv").write_text("id,sex\n" + "".join(f"{n},F\n" for n in ids) + last)
    assert list(map(int, fb.read_table(tmp_path / "t.csv")["id"].dropna())) == ids


def test_points_that_may_all_mark_thousands_are_asked_about(tmp_path):
    path = tmp_path / "t.csv"
    path.write_text("sex;amount\nF;1.169\nM;426\n")
    with pytest.raises(fb.InputError, match=r"'1\.169' may mark decimals or thousands"):
        fb.read_table(path)
    assert fb.read_table(path, decimal=",")["amount"].tolist() == [1169, 426]
    path.write_text("rate;amount\n2.5;1.169\n3;426\n")
    assert fb.read_table(path)["amount"].tolist() == [1.169, 426]


def test_wide_digits_are_pointed_out(tmp_path):
    (tmp_path / "t.csv").write_text("g,x\na,６\n" + "a,1\nb,2\n" * 10, encoding="utf-8")
    data = fb.Dataset(fb.read_table(tmp_path / "t.csv"), protected="g")
    assert "numbers and also '６'" in data.notes[0]


def test_a_file_that_unpacks_past_the_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr("fairbench.tables.reading.MOST_FILE_BYTES", 500)
    (tmp_path / "t.csv").write_text(CLEAN * 20, encoding="utf-8")
    (tmp_path / "t.csv.gz").write_bytes(gzip.compress(CLEAN.encode() * 20))
    for file in tmp_path.iterdir():
        with pytest.raises(fb.InputError, match="more than the limit"):
            fb.read_table(file)
