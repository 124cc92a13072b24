"""Question files as people write and save them."""

import csv
import json
import unicodedata
from contextlib import suppress
from pathlib import Path

import openpyxl
import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from uptier.errors import RefusedError
from uptier.review.questions import load_questions
from uptier.tabular import read_table
from uptier_schemas.reviews import MAX_QUESTIONS, Question

LAW, START, FORUM = "Which law governs, and where?", "계약은 언제 시작하는가?", "Who decides disputes?"
NAMED = (
    Question(name="Law", text=LAW),
    Question(name="시작일", text=START, type="date"),
    Question(name="Forum", text=FORUM, type="choice", choices=("Court", "Arbitration")),
)
UNNAMED = tuple(each.model_copy(update={"name": each.text}) for each in NAMED)
LINES = [LAW, f"{START} [날짜]", f"{FORUM} [choice: Court | Arbitration]"]
GRID = [
    ["No.", "Name", "Question", "Answer type", "Options"],
    [1, "Law", LAW, None, "-"],
    [2, "시작일", START, "Date", None],
    [3, "Forum", FORUM, None, "Court, Arbitration"],
]
ENTRIES = [each.model_dump(mode="json") for each in NAMED]


@pytest.fixture
def load(tmp_path):
    def written(name, text, encoding="utf-8"):
        (tmp_path / name).write_bytes(text.encode(encoding))
        return load_questions(tmp_path / name)

    return written


def workbook(folder, hidden=(), merged=None, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        sheet.sheet_state = "hidden" if name in hidden else "visible"
        for row in rows:
            sheet.append(row)
        if merged:
            sheet.merge_cells(merged)
    book.save(folder / "q.xlsx")
    return folder / "q.xlsx"


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("q.yaml", yaml.safe_dump(ENTRIES)),
        ("q.yml", yaml.safe_dump({"name": "NDA review", "version": 2, "Questions": ENTRIES})),
        ("q.yaml", f"Law: {LAW}\n시작일:\n  질문: {START}\n  유형: 날짜\nForum: '{LINES[2]}'"),
        ("q.yaml", f"- Law: {{question: '{LAW}'}}\n- 시작일: {{text: '{LINES[1]}'}}\n- {ENTRIES[2]}"),
        ("q.json", json.dumps({"data": ENTRIES})),
        ("q.json", json.dumps({"Law": LAW, "시작일": LINES[1], "Forum": LINES[2]})),
        ("q.jsonl", "\n".join(map(json.dumps, ENTRIES))),
        (
            "q.csv",
            f'name,question,type,choices\nLaw,"{LAW}"\n시작일,{START},date\nForum,{FORUM},,Court|Arbitration',
        ),
        (
            "q.csv",
            f"검토표;;\r\n\r\n항목;질문;유형;선택지;비고\r\nLaw;{LAW}\r\n;;;\r\n시작일;{START};날짜;;급함\r\n"
            f"Forum;{FORUM};선택;Court/Arbitration",
        ),
        ("q.txt", f"NAME\tQUESTION\nLaw\t{LAW}\n시작일\t{LINES[1]}\nForum\t{LINES[2]}"),
    ],
)
def test_every_shape_of_file_gives_the_same_questions(load, name, text):
    assert load(name, text) == NAMED


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("q.txt", "\n\n".join(LINES)),
        ("q.txt", "Due diligence questions\n\n{}\n{}\n{}".format(*LINES)),
        ("q.txt", "Supply deals\n=====\n1. {}\n2){}\n(3) {}".format(*LINES)),
        ("q.txt", "1.\t{}\n2.\t{}\n•\t{}".format(*LINES)),
        ("q.txt", "① {}\n② {}\n③ {}".format(*LINES)),
        ("q.md", "# Deals\n- Which law governs,\n  and where?\n\n## More\n* {1}\n- [ ] {2}".format(*LINES)),
        ("q.csv", "\n".join(LINES)),
        ("q.csv", '질문,,\n"{}",,\n,,\n{},,\n{},,'.format(*LINES)),
        ("q.csv", "question\n{}\n{}\n{}".format(*LINES)),
        ("q.csv", ',question\n0,"{}"\n1,{}\n2,{}'.format(*LINES)),
        ("q.csv", 'No,Question\n1,"{}"\n2,{}\n3,{}'.format(*LINES)),
        ("q.yaml", "questions:\n- {}  # always\n- {}\n- {}".format(*LINES)),
        ("q.json", json.dumps(LINES)),
        ("q.yaml", f"1. {LAW}\n2. {LINES[1]}\n3. {FORUM} [Court | Arbitration]"),
        ("q.txt", "{}\n- {}\n{}".format(*LINES)),
    ],
)
def test_plain_lists_keep_their_commas_and_lose_their_numbers(load, name, text):
    assert load(name, text) == UNNAMED


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp949"])
def test_encodings(load, encoding):
    assert load("q.txt", "\r\n".join(LINES), encoding) == UNNAMED


@pytest.mark.parametrize("name", ["q.txt", "q.csv", "q.yaml"])
@pytest.mark.parametrize(
    "text",
    [
        "Name",
        "Name, type, and address of the supplier?",
        "What are the name, date, and place of signing?",
        "Type: is it a lease?",
        "Term: how long is it",
        "1.5 times the fee, or more?",
        "1,000 units or more?",
        "Who signs for [Buyer]",
        "Is it capped? If so, amount",
        "What is the fee? (amount, currency)",
        "U.S. law?",
        "A. Smith signed it?",
        "List all questions that the buyer raised",
    ],
)
def test_a_question_is_not_taken_for_a_header_or_a_type(load, name, text):
    lines = [text, LAW, FORUM]
    written = "\n".join(f"- {line}" if name == "q.yaml" else line for line in lines)
    assert load(name, written) == tuple(Question(name=line, text=line) for line in lines)


def test_names_may_be_those_of_fields(load):
    found = load("q.yaml", "Name: What is it called?\nType: What kind is it?")
    assert [each.wording for each in found] == ["Name: What is it called?", "Type: What kind is it?"]
    assert [each.name for each in load("q.yaml", "Text: Which text prevails?\nLaw: Which?")] == [
        "Text",
        "Law",
    ]


def test_a_list_of_names_needs_no_sentences(load):
    expected = (Question(name="계약일", text="계약일", type="date"), Question(name="당사자", text="당사자"))
    assert (
        load("q.csv", "항목,유형\n계약일,날짜\n당사자,")
        == load("q.yaml", "계약일: date\n당사자:")
        == expected
    )


def test_a_description_reaches_the_model(load):
    (found,) = load("q.csv", "question,guidance\nWhat is the term?,Leave out renewals.")
    assert (found.name, found.text) == ("What is the term?", "What is the term? Leave out renewals.")


@pytest.mark.parametrize(
    ("fields", "kind", "choices"),
    [
        ("choices: [yes, no, 1.10]", "choice", ("yes", "no", "1.10")),
        ("type: Y/N\n  choices: [Yes, No]", "yes/no", ()),
        ("type: 예/아니오", "yes/no", ()),
        ("type: Amount", "number", ()),
        ("type: 'choice: a | b'", "choice", ("a", "b")),
        (
            "choices: Under 1,000, Other (tax, duty), N/A",
            "choice",
            ("Under 1,000", "Other (tax, duty)", "N/A"),
        ),
        ("choices: Yes/No/N/A", "choice", ("Yes", "No", "N/A")),
        ("choices: Seoul, Korea | Paris, France", "choice", ("Seoul, Korea", "Paris, France")),
    ],
)
def test_types_and_choices(load, fields, kind, choices):
    (found,) = load("q.yaml", f"- question: Which?\n  {fields}")
    assert (found.type, found.choices) == (kind, choices)


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("q.txt", "Who?\nWhen? [dtae]", "q.txt, line 2: unknown type 'dtae'. Write one of: text, yes/no"),
        ("q.yaml", "questions:\n- Who?\n- question: When?\n  type: day", "line 3: unknown type 'day'"),
        ("q.txt", "Which? [choice: a | A]", "line 1: a choice needs two or more"),
        ("q.csv", "question,type,choices\nWhen?,date,a|b", "line 2: a date question has no choices"),
        ("q.csv", "question,type\nWhen? [date],number", "line 2: the question has two types"),
        ("q.csv", "name,question\nLaw,Which?\nLAW,Where?", "line 3: 'LAW' is also at q.csv, line 2"),
        ("q.csv", "question,tpye\nWhen?,date", "unknown field 'tpye'. Did you mean 'type'"),
        ("q.csv", "question,choise\nWhich?,a|b", "Did you mean 'choices'"),
        ("q.csv", "question,choice 1,choice 2\nWhich?,a,b", "Did you mean 'choices'"),
        ("q.yaml", "- questoin: When?", "Did you mean 'question'"),
        ("q.csv", "question,expect\nWhen?,date\nHow much?,number", "'expect' seems to hold the types"),
        ("q.csv", "question,expect\nWhen?,date", "'expect' seems to hold the types"),
        ("q.csv", "name,question\nLaw,Which?\nTerm,", "line 3: there is no question"),
        ("q.csv", "question,type\nWho, and why?,text", "line 2: not valid CSV .* put quotes"),
        ("q.csv", "Law,Which law?\nTerm,How long?", "line 1: there seem to be several columns"),
        ("q.txt", "Who?\nWhen?, date", "line 2: there seem to be several columns"),
        ("q.csv", "Who?\nquestion,type\nWhen?,date", "several columns"),
        ("q.csv", "question\nWho?\n#REF!", "line 3: '#REF!' is not a question"),
        ("q.yaml", "- What is the # of days?", "line 1: YAML drops what follows a #"),
        ("q.yaml", "- {question: Rent, rates and tax}", "line 1: .*a comma ends a value"),
        ("q.yaml", "General:\n- Who?\nMoney:\n- How much?", "line 1: 'General' holds a list"),
        ("q.yaml", "questions:\n- Who?\nextra:\n- When?", "questions in several places"),
        ("q.yaml", "questions:\n- Who?\nquestions:\n- When?", "questions in several places"),
        ("q.txt", "1. Which law?\n   - Korea\n   - Japan", "line 2: 'Korea' could be a question or a choice"),
        ("q.txt", "1. Who?\nMoney\n2. How much?", "line 2: 'Money' has no number or bullet"),
        ("q.csv", "question,answers\nWhich?,a|b", "'answers' seems to hold the choices"),
        ("q.csv", "계약일,날짜\n당사자", "line 1: there seem to be several columns"),
        ("q.txt", "- question: When?\n  type: date", "line 2: this looks like YAML"),
        ("q.yaml", "- When?:\n  type: date", "line 2: 'type' is a field with no `question`"),
        ("q.yaml", "type: date\nquestions:\n- When?", "Give it to each question"),
        ("q.json", '[["Law", "Which?"]]', "a list of lists"),
        ("q.txt", "\n \n", "q.txt holds no questions"),
        ("q.yaml", "questions: []", "q.yaml holds no questions"),
        ("q.yaml", "questions:", "q.yaml holds no questions"),
        ("q.xlsx", "question", "Cannot read .*q.xlsx"),
        pytest.param("q.txt", "Why " * 1001, "line 1: the question is over 4,000 characters", id="long"),
        pytest.param("q.txt", "Who?\n" * 501, "line 501: a review has at most 500 questions", id="many"),
        pytest.param("q.yaml", "- a\n" * 25_000, "q.yaml has over 25,000 YAML keys and values", id="vast"),
    ],
)
def test_refusals_name_the_place_and_the_fix(load, name, text, message):
    with pytest.raises(RefusedError, match=message):
        load(name, text)


def test_workbooks(tmp_path):
    cover, titled = [["Prepared for the buyer"]], [["Checklist"], [], *([None, *row] for row in GRID)]
    assert load_questions(workbook(tmp_path, Cover=cover, List=titled, Old=GRID, hidden=["Old"])) == NAMED
    assert load_questions(workbook(tmp_path, Cover=cover, List=[[line] for line in LINES])) == UNNAMED
    assert load_questions(workbook(tmp_path, List=list(enumerate(LINES, 1)))) == UNNAMED
    dates = workbook(tmp_path, List=[["question", "type"], ["Start?", "date"], ["End?"]], merged="B2:B3")
    assert [each.type for each in load_questions(dates)] == ["date", "date"]


def test_workbooks_that_are_refused(tmp_path):
    with pytest.raises(RefusedError, match="the sheets 'A' and 'B' could each be the one"):
        load_questions(workbook(tmp_path, A=GRID, B=[["Who signs?"]]))
    with pytest.raises(RefusedError, match="sheet 'A', row 6: unknown type 'day'"):
        load_questions(workbook(tmp_path, A=[[], *GRID, [4, "End", "When?", "day"]]))
    with pytest.raises(RefusedError, match="row 1: there seem to be several columns"):
        load_questions(workbook(tmp_path, A=[["When?", "date"]]))


def test_any_table_may_be_a_workbook(tmp_path):
    path = workbook(
        tmp_path, Notes=[["See over"]], Cases=[["ID", "Failed", "x"], [7, True], [0.1 + 0.2, False]]
    )
    table = read_table(path, {"id": [], "failed": []})
    assert [(row.text("id"), row.flag("failed")) for row in table.rows] == [("7", True), ("0.3", False)]
    assert table.ignored == ["x"]


def test_questions_from_python_are_checked_alike():
    assert load_questions(NAMED) == load_questions(iter(ENTRIES)) == NAMED
    assert load_questions({"Law": LAW, "시작일": LINES[1], "Forum": LINES[2]}) == NAMED
    assert load_questions([unicodedata.normalize("NFD", line) for line in LINES]) == UNNAMED
    assert load_questions(["Who\0\ud800?"])[0].text == "Who\ufffd\ufffd?"
    assert len(load_questions(f"Clause {n}?" for n in range(MAX_QUESTIONS))) == MAX_QUESTIONS
    with pytest.raises(RefusedError, match="Question 2: a choice needs two"):
        load_questions([LAW, Question(name="a", text="Which?", type="choice")])
    with pytest.raises(RefusedError, match="Question 1: a question is text"):
        load_questions([7])
    with pytest.raises(RefusedError, match="put it in a list"):
        load_questions("Who signs?")


def test_the_example_has_every_type():
    found = load_questions(Path(__file__).parents[1] / "examples/review/questions.yaml")
    assert {each.type for each in found} == {"text", "yes/no", "date", "number", "choice"}


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.lists(st.text("ab가,;:\"'#-1 ", max_size=12), min_size=1, max_size=4))
def test_what_a_program_writes_is_read_back(tmp_path_factory, middles):
    texts = [" ".join(f"Is {middle} in {number}?".split()) for number, middle in enumerate(middles)]
    folder = tmp_path_factory.mktemp("written")
    (folder / "q.yaml").write_text(yaml.safe_dump(texts))
    (folder / "q.txt").write_text("\n".join(texts), encoding="utf-8-sig")
    with (folder / "q.csv").open("w", newline="", encoding="utf-8-sig") as file:
        csv.writer(file).writerows([["question", "type"], *([text, "text"] for text in texts)])
    for path in folder.iterdir():
        assert [each.text for each in load_questions(path)] == texts


PIECES = [*'\n\n\t ,;|:-#"[]{}?1.', "question", "type", "date", "choices", "Who", "\n  ", ": ", "- ", "~"]


@settings(max_examples=150, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from(PIECES), max_size=16), st.sampled_from(["q.yaml", "q.csv", "q.txt"]))
def test_any_text_is_read_or_refused(tmp_path_factory, pieces, name):
    path = tmp_path_factory.getbasetemp() / name
    path.write_text("".join(pieces))
    with suppress(RefusedError):
        assert all(each.name and each.text for each in load_questions(path))
