"""What a review looks like in XLSX, CSV and JSONL."""

import csv
import zipfile
from datetime import UTC, datetime

import boto3
import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from moto import mock_aws

from uptier.errors import RefusedError
from uptier.review.export import check_place, export
from uptier_schemas.reviews import Cell, Question, Quote, ReviewReport, Row

QUESTIONS = (
    Question(name="Law", text="Which law governs?"),
    Question(name="Start", text="When does it start?", type="date"),
    Question(name="대금", text="대금은 얼마인가?", type="number"),
)
LAW = Quote(text="English law governs.", start=0, end=20, page=4, clause="7.1")
FEE = Quote(text="대금은 1억 원으로 한다.", start=30, end=44, clause="제3조 ①", scanned=True)
LOCKED = "The file is encrypted."
ROWS = [
    Row(
        file="a.pdf",
        cells={
            "Law": Cell(status="found", value="England", quotes=(LAW,), tier="STANDARD"),
            "Start": Cell(status="not present", tier="ADVANCED"),
            "대금": Cell(status="unclear", value="100000000", unit="KRW", quotes=(FEE,), note="Per year?"),
        },
    ),
    Row(
        file="b.pdf",
        problem=LOCKED,
        cells={each.name: Cell(status="needs review", note=LOCKED) for each in QUESTIONS},
    ),
    Row(file="c.pdf", cells={each.name: None for each in QUESTIONS}),
]


def report(questions=QUESTIONS, documents=3, done=2):
    return ReviewReport(
        id="rev_1",
        status="succeeded" if done == documents else "running",
        message=None,
        questions=questions,
        documents=documents,
        documents_read=documents,
        documents_done=done,
        unreadable=0,
        cells={},
        cost_usd="0.42",
        budget_usd="5",
        created_at=datetime(2026, 1, 2, tzinfo=UTC),
    )


def exported(path, values, kind="text"):
    """A review with one question, and a document for each value."""
    rows = (Row(file="a", cells={"Q": Cell(status="found", value=value)}) for value in values)
    export(path, report((Question(name="Q", text="Q", type=kind),), len(values), len(values)), rows)
    return path


def answers(path):
    return [row[2] for row in openpyxl.load_workbook(path)["Review"].iter_rows(min_row=3)]


def read_csv(path, delimiter=","):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.reader(file, delimiter=delimiter))


def filled(sheet):
    return [[value for value in row if value is not None] for row in sheet.values]


@pytest.fixture(scope="module")
def book(tmp_path_factory):
    path = tmp_path_factory.mktemp("export") / "review.XLSX"
    export(path, report(), iter(ROWS))
    assert list(path.parent.iterdir()) == [path]
    return openpyxl.load_workbook(path)


def test_quotes_stand_beside_values(book):
    names, _, labels, first, locked, waiting = filled(book["Review"])
    assert names == ["Partial review", "Law", "Start", "대금"]
    assert labels[:6] == ["File", "Problem", "Answer", "Status", "Tier", "Quotes and notes"]
    assert first == [
        *("a.pdf", "England", "Found", "STANDARD", "[p. 4, § 7.1] “English law governs.”"),
        *("Not present", "ADVANCED", 100_000_000, "KRW", "Unclear"),
        "Note: Per year?\n[제3조 ①, read by OCR] “대금은 1억 원으로 한다.”",
    ]
    assert locked == ["b.pdf", LOCKED, *["Needs review"] * 3]
    assert waiting == ["c.pdf", *["Not answered yet"] * 3]


def test_the_table_is_ready_to_read_and_print(book):
    sheet = book["Review"]
    assert (sheet.freeze_panes, sheet.auto_filter.ref, sheet.print_title_rows) == ("B4", "A3:O6", "$1:$3")
    assert [sheet.column_dimensions[column].hidden for column in "BE"] == [False, True]
    assert (sheet["F4"].alignment.wrap_text, sheet["F4"].alignment.vertical) == (True, "top")
    assert sheet.row_dimensions[4].height > sheet.row_dimensions[6].height
    assert len({sheet[cell].fill.fgColor.rgb for cell in ("D4", "H4", "M4", "D5", "D6")}) == 5


def test_only_what_needs_a_person_is_listed(book):
    _, unclear, locked = filled(book["To check"])
    assert unclear[:6] == ["a.pdf", "대금", 100_000_000, "KRW", "Unclear", "Per year?"]
    assert locked == ["b.pdf", "(the file itself)", "Needs review", LOCKED]


def test_the_last_sheet_counts_the_cells_and_says_what_is_missing(book):
    facts = {row[0]: row[1] for row in filled(book["About"]) if len(row) > 1}
    assert facts["Partial"] == "6 of 9 cells are answered. The review is running."
    assert facts["Cost"] == "$0.42, of a budget of $5.00"
    statuses = ("Found", "Not present", "Unclear", "Needs review", "Not answered yet")
    assert [facts[status] for status in statuses] == [1, 1, 1, 3, 3]
    assert facts["대금"] == "number"


def test_a_finished_review_says_so(tmp_path):
    book = openpyxl.load_workbook(exported(tmp_path / "r.xlsx", ["x"]))
    assert filled(book["About"])[1] == ["Complete", "1 of 1 cells are answered."]
    assert book["Review"].column_dimensions["B"].hidden
    assert filled(book["To check"])[1] == ["No answer is unclear or needs review."]


def test_numbers_and_dates_are_typed_where_nothing_is_lost(tmp_path):
    numbers = ["-1250.50", "2026", "999999999999999", "1234567890123456", "007", "NaN"]
    assert [
        (c.value, c.number_format) for c in answers(exported(tmp_path / "n.xlsx", numbers, "number"))
    ] == [
        *((-1250.5, "#,##0.00"), (2026, "0"), (999_999_999_999_999, "#,##0")),
        *((text, "General") for text in numbers[3:]),
    ]
    dates = ["2026-03-01", "1899-12-31", "2026-02-30", "2026-W01-1"]
    first, *others = answers(exported(tmp_path / "d.xlsx", dates, "date"))
    assert (first.value.isoformat(), [cell.value for cell in others]) == ("2026-03-01T00:00:00", dates[1:])


@pytest.mark.parametrize("text", ["=1+1", "{=A1}", "https://example.com", "<r><t>a</t></r>", "<r>&</r>"])
def test_text_is_only_text_wherever_it_is(tmp_path, text):
    quote = Quote(text=text, start=0, end=1, clause=text)
    cell = Cell(status="unclear", value=text, unit=text, quotes=(quote,), note=text, tier=text)
    question = Question(name=text, text=text, type="number", choices=(text,))
    export(tmp_path / "r.xlsx", report((question,)), [Row(file=text, problem=text, cells={text: cell})])
    with zipfile.ZipFile(tmp_path / "r.xlsx") as archive:
        markup = b"".join(archive.read(name) for name in archive.namelist() if "worksheets/" in name)
    assert b"<f" not in markup.replace(b"<family", b"")
    assert b"<hyperlink" not in markup
    row = filled(openpyxl.load_workbook(tmp_path / "r.xlsx")["Review"])[-1]
    assert row == [*[text] * 4, "Unclear", text, f"[{text}] “{text}”"]


def test_what_a_cell_cannot_hold_is_shown_to_be_missing(tmp_path):
    signs, cut = answers(exported(tmp_path / "r.xlsx", ["a\0b\x1b\uffff", "😀" * 20_000]))
    assert signs.value == "a␀b␛\ufffd"
    assert len(cut.value.encode("utf-16-le")) <= 2 * 32_767
    assert cut.value.endswith("The JSONL export has all of it.]")


def test_csv_opens_in_excel(tmp_path):
    export(tmp_path / "r.csv", report(), iter(ROWS))
    assert (tmp_path / "r.csv").read_bytes().startswith(b"\xef\xbb\xbf")
    header, *rows = read_csv(tmp_path / "r.csv")
    first, locked, waiting = (dict(zip(header, row, strict=True)) for row in rows)
    assert (first["대금 (answer)"], first["대금 (unit)"], first["대금 (note)"]) == (
        "100000000",
        "KRW",
        "Per year?",
    )
    assert first["Law (quotes)"] == "[p. 4, § 7.1] “English law governs.”"
    assert (locked["problem"], waiting["Law (status)"]) == (LOCKED, "not answered yet")


def test_csv_has_no_formulas_and_keeps_negative_numbers(tmp_path):
    formulas = ["=1+1", "+A1", "-1+A1", "@SUM(A1)", " =1", "\t=1"]
    path = exported(tmp_path / "r.csv", ["-12.5", "a; b\n- c", *formulas, "a;=A1", "a\n+SUM(A1)"])
    written = [row[2] for row in read_csv(path)[1:]]
    assert written[:7] == ["-12.5", "a; b\n- c", *(f"'{text}" for text in formulas[:5])]
    assert not any(cell.lstrip().startswith(("=", "+", "@")) for row in read_csv(path, ";") for cell in row)


@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.text(st.characters(codec="utf-8") | st.sampled_from('\u2028\x85\r\n"=<&'), max_size=20))
def test_any_text_survives_jsonl_and_opens_as_xlsx(tmp_path_factory, text):
    folder = tmp_path_factory.getbasetemp()
    quote = Quote(text=text, start=0, end=1, sheet=text)
    rows = [
        *ROWS,
        Row(file=text, cells={"Law": Cell(status="found", value=text, quotes=(quote,), note=text)}),
    ]
    export(folder / "any.jsonl", report(), iter(rows))
    export(folder / "any.xlsx", report(), iter(rows))
    lines = (folder / "any.jsonl").read_text(encoding="utf-8").splitlines()
    assert [Row.model_validate_json(line) for line in lines] == rows
    assert openpyxl.load_workbook(folder / "any.xlsx")["Review"]["D7"].value == "Found"


@pytest.mark.parametrize("name", ["r.xlsx", "r.csv", "r.jsonl"])
def test_a_failed_export_leaves_the_old_file(tmp_path, name):
    def rows():
        yield ROWS[0]
        raise KeyError("lost")

    (tmp_path / name).write_text("old")
    with pytest.raises(KeyError, match="lost"):
        export(tmp_path / name, report(), rows())
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


@mock_aws
def test_s3(monkeypatch):
    monkeypatch.setenv("AWS_DEFAULT_REGION", "us-east-1")
    bucket = boto3.Session().resource("s3").create_bucket(Bucket="deals")
    check_place("s3://deals/out/r.xlsx")
    export("s3://deals/out/r.xlsx", report(), iter(ROWS))
    assert [each.key for each in bucket.objects.all()] == ["out/r.xlsx"]
    with pytest.raises(RefusedError, match="Cannot use s3://missing"):
        check_place("s3://missing/r.xlsx")


def test_a_place_is_checked_before_the_work(tmp_path):
    check_place(tmp_path / "r.xlsx")
    assert not list(tmp_path.iterdir())
    (tmp_path / "folder.csv").mkdir()
    (tmp_path / "file").touch()
    for name, message in {
        "r.xls": "End its name with .xlsx, .csv or .jsonl",
        "folder.csv": "is a folder",
        "file/r.csv": "Cannot write",
        "r" * 300 + ".csv": "Cannot write",
    }.items():
        with pytest.raises(RefusedError, match=message):
            check_place(tmp_path / name)
