"""Uploads, and people's verifications and corrections of cells."""

import csv
import io
import json
from datetime import date

import openpyxl
import psutil
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.reviewers import found, honest
from tests.test_review import CONTRACT, FEE, QUESTIONS, RIGHT, cells_of, write
from uptier.errors import ConflictError, NotFoundError, RefusedError, UnreadableError
from uptier.review.questions import load_questions
from uptier.review.typed import typed_value
from uptier.store import retention
from uptier_schemas.documents import Upload
from uptier_schemas.reviews import Question

CORRUPT = b"%PDF-1.7 and no more"


def upload(client, name="a.txt", content=CONTRACT, **options):
    content = content.encode() if isinstance(content, str) else content
    return client.upload(io.BytesIO(content), name=name, **options)


def sql(client, statement, *arguments):
    return client._link.database.run(lambda each: each.execute(statement, arguments).fetchall())


def held(client, table):
    return sql(client, f"SELECT count(*) FROM {table} WHERE tenant = %s", client.tenant)[0][0]


def typed(kind, value, unit=None):
    choices = ("Seoul", "New York") if kind == "choice" else ()
    return typed_value(Question(name="It", text="?", type=kind, choices=choices), value, unit)


def test_uploads_and_paths_make_one_table_and_an_unreadable_upload_has_its_row(world):
    client = world.client(honest(RIGHT))
    good, bad = upload(client, "2024/a.txt"), upload(client, "../../b.pdf", CORRUPT)
    namesake = upload(client, "2024/a.txt", f"{CONTRACT}\nAmended.")

    review = client.review([good, write(world), bad, Upload.of(namesake.id), good], QUESTIONS)
    quote = cells_of(review)["Fee"].quotes[0]

    assert good == upload(client, "2024/a.txt") and good.problem is None and "corrupt" in bad.problem
    assert [(row.position, row.file, row.problem) for row in review.rows()] == [
        (0, "2024/a.txt", None),
        (1, "a.txt", None),
        (2, "../../b.pdf", bad.problem),
        (3, "2024/a (2).txt", None),
    ]
    assert [row.position for row in review.rows(1, 2)] == [1, 2] and not list(review.rows(10**30))
    assert review.source(0).text[quote.start : quote.end] == quote.text
    assert len(world.sim.requests) == 2
    with pytest.raises(ConflictError, match="no text of"):
        review.source(2)
    with pytest.raises(NotFoundError, match="no row"):
        review.source(4)


def test_an_upload_is_attached_like_a_file_and_only_for_its_owner(world):
    client = world.client(lambda request: "Done.")
    path = write(world) / "a.txt"
    mine = client.upload(path, user="kim")

    run = client.submit("Read it.", files=mine, user="kim", key="k")

    assert client.submit("Read it.", files=[path], user="kim", key="k").id == run.id  # the same name and text
    schedule = client.schedules.add("Read it.", delay="1h", files=[mine], user="kim")
    assert client.schedules.remove(schedule.id).id == schedule.id
    for other, user in [(client, "lee"), (client, None), (client.for_tenant(f"{world.tenant}2"), "kim")]:
        with pytest.raises(NotFoundError, match="no upload"):
            other.submit("Read it.", files=[mine], user=user)
        with pytest.raises(NotFoundError, match="no upload"):
            other.reviews.estimate(mine, QUESTIONS, user=user)
    with pytest.raises(UnreadableError, match=r"Cannot read b\.pdf\. It is corrupt"):
        client.submit("Read it.", files=[upload(client, "b.pdf", CORRUPT)])
    with pytest.raises(RefusedError, match="binary stream"):
        client.upload(io.StringIO("text"))
    run.wait(60)


def test_checks_survive_other_reviews_and_vouch_only_for_what_was_seen(world):
    knowledge = dict(RIGHT)
    client = world.client(honest(knowledge))
    review = client.review(write(world), QUESTIONS)
    before = cells_of(review)

    fee = review.correct(0, "Fee", value="2,500원", note="See the side letter.", by="kim")
    law = review.verify(0, "Law", by="lee", seen=before["Law"])
    escrow = review.correct(0, "Escrow", value="예")
    knowledge["Law"] = found("The laws of Delaware", *RIGHT["Law"]["quotes"])
    more = [*QUESTIONS, "Who signs?"]
    again = client.review(upload(client, "renamed.txt"), more, tier="ADVANCED")
    after = cells_of(again)

    assert (fee.value, fee.unit, fee.checked.by.name) == ("2500", "KRW", "kim")
    assert (fee.checked.action, fee.checked.earlier_value) == ("corrected", "1500")
    assert (escrow.value, escrow.checked.earlier_status) == ("Yes", "not present")
    assert [after[name] for name in ("Fee", "Law", "Escrow")] == [fee, law, escrow]
    assert (law.value, law.checked.action) == ("Delaware", "verified")
    report = review.show()
    assert report.cells == {"found": 4, "not present": 0, "unclear": 0, "needs review": 0}
    assert report.checked == {"verified": 1, "corrected": 2}
    restored = again.restore(0, "Law")
    assert (restored.value, restored.checked) == ("The laws of Delaware", None)
    with pytest.raises(ConflictError, match="has changed"):
        again.verify(0, "Law", seen=law)
    with pytest.raises(ConflictError, match="kim has corrected"):
        again.verify(0, "Fee")
    with pytest.raises(NotFoundError, match="Did you mean 'Fee'"):
        review.verify(0, "Fees")
    with pytest.raises(RefusedError, match="has no value"):
        review.correct(0, "Fee", value="1", status="unclear")
    assert cells_of(client.review(write(world), QUESTIONS, user="lee"))["Fee"].checked is None
    assert cells_of(client.review(write(world, a=f"{FEE} Amended."), QUESTIONS))["Fee"].checked is None


def test_exports_show_the_persons_value_and_name_and_no_formula(world):
    review = world.client(honest(RIGHT)).review(write(world), QUESTIONS)
    cells_of(review)
    review.correct(0, "Law", value="=1+1", note="@SUM(A1)", by="=kim")
    written = {name: io.BytesIO() for name in ("xlsx", "csv", "jsonl")}

    for name, stream in written.items():
        review.export_to(stream, name)

    [row] = csv.DictReader(io.StringIO(written["csv"].getvalue().decode("utf-8-sig")))
    assert (row["Law (answer)"], row["Law (note)"], row["Fee (checked)"]) == ("'=1+1", "'@SUM(A1)", "")
    assert row["Law (checked)"].startswith("Corrected by =kim on") and "“Delaware”" in row["Law (checked)"]
    assert json.loads(written["jsonl"].getvalue())["cells"]["Law"]["checked"]["by"]["name"] == "=kim"
    cells = [cell for sheet in openpyxl.load_workbook(written["xlsx"]) for line in sheet for cell in line]
    assert {"=1+1", "Found (corrected)", "1 corrected"} <= {cell.value for cell in cells}
    assert any(str(cell.value).startswith("Corrected by =kim") for cell in cells)
    assert not any(cell.data_type == "f" for cell in cells)


def test_unused_uploads_lapse_and_erasure_takes_the_rest(world):
    client = world.client(honest(RIGHT))
    _, used, reviewed = (upload(client, content=f"{CONTRACT}{each}", user="kim") for each in "abc")
    review = client.review(reviewed, QUESTIONS, user="kim")
    cells_of(review)
    review.verify(0, "Law")
    for table, column in [("uploads", "used_at"), ("documents", "stored_at")]:
        aged = f"UPDATE {table} SET {column} = now() - interval '8 days' WHERE tenant = %s RETURNING 1"
        sql(client, aged, client.tenant)
    client.reviews.estimate(used, QUESTIONS, user="kim")

    client._link.database.run(retention.delete_lapsed)

    assert (held(client, "uploads"), held(client, "documents")) == (1, 2)
    assert client.reviews.estimate(used, QUESTIONS, user="kim").cells == 4
    assert cells_of(review)["Law"].checked and review.source(0).text.endswith("c")
    assert client.erase("kim")["uploads"] == 1
    assert [held(client, table) for table in ("uploads", "documents", "checks")] == [0, 0, 0]


def test_questions_come_from_bytes_and_a_refusal_names_their_file():
    assert load_questions("질문,유형\n보증금은?,숫자\n".encode("utf-16"), "../질문.csv")[0].type == "number"
    with pytest.raises(RefusedError, match=r"^Cannot read mine\.xlsx"):
        load_questions(b"", "mine.xlsx")


@pytest.mark.parametrize(
    ("kind", "value", "unit", "expected"),
    [
        *(("date", each, None, ("2024-03-01", None)) for each in ["2024년 3월 1일", "2024. 3. 1.(금)"]),
        *(("date", each, None, ("2024-03-01", None)) for each in ["Friday, March 1st, 2024", "20240301"]),
        ("date", "13/03/2024", None, ("2024-03-13", None)),
        ("number", " 1,500 ", None, ("1500", None)),
        ("number", "$1.5 million", "CAD", ("1500000", "CAD")),
        ("number", "-$20", None, ("-20", "USD")),
        ("number", "(1,200)", "원", ("-1200", "KRW")),
        ("number", "1억 5천만원", None, ("150000000", "KRW")),
        ("number", "1500 USD", "USD", ("1500", "USD")),
        ("number", "thirty days", None, ("30", "days")),
        ("number", "12 employees", None, ("12", "employees")),
        ("number", "5", "USD per seat", ("5", "USD per seat")),
        ("yes/no", "yes", None, ("Yes", None)),
        ("yes/no", "아니요", None, ("No", None)),
        ("choice", "new york", None, ("New York", None)),
        ("text", "a\r\nb\0", None, ("a\nb\ufffd", None)),
    ],
)
def test_values_are_taken_as_people_type_them(kind, value, unit, expected):
    assert typed(kind, value, unit) == expected


@pytest.mark.parametrize(
    ("kind", "value", "unit", "why"),
    [
        ("date", "01/02/2024", None, "2024-01-02 or 2024-02-01"),
        *(("date", each, None, "whole date") for each in ["March 2024", "2024-02-30", "before 2024-03-01"]),
        *(("number", each, None, "one number") for each in ["1,5", "1.500,25", "1-2", "under 5", "many"]),
        *(("number", each, None, "one number") for each in ["1e5", "1/2", "1 500", "0,500", "$5 per seat"]),
        ("number", "30 days", "USD", "Give only one"),
        ("yes/no", "No, unless agreed", None, "one of: yes, no"),
        ("choice", "Busan", None, "Seoul, New York"),
        ("text", " ", None, "needs a value"),
        ("text", "a", "USD", "no unit"),
    ],
)
def test_a_value_that_is_ambiguous_or_of_another_type_is_refused(kind, value, unit, why):
    with pytest.raises(RefusedError, match=why):
        typed(kind, value, unit)


@settings(derandomize=True, deadline=None)
@given(st.decimals(-(10**15), 10**15, places=3), st.dates(date(1900, 1, 1), date(2199, 1, 1)))
def test_a_typed_number_or_date_keeps_its_value(number, day):
    for spelt in (f"{number:,f}", f"{number:f}"):
        assert type(number)(typed("number", spelt)[0]) == number
    for spelt in (str(day), f"{day.year}년 {day.month}월 {day.day}일", f"{day:%d %B %Y}"):
        assert typed("date", spelt)[0] == str(day)


@settings(derandomize=True, deadline=None, max_examples=300)
@given(st.sampled_from(["date", "number"]), st.text("0123456789,./-()$% 만억년월일분의e", max_size=14))
def test_whatever_is_typed_is_refused_or_reads_the_same_when_typed_again(kind, text):
    try:
        value, unit = typed(kind, text)
    except RefusedError as error:
        assert text.strip() == "" or '"' in str(error)
    else:
        assert typed(kind, value, unit) == (value, unit)


def test_commands_correct_a_cell_by_the_names_of_its_file_and_question(world):
    review = world.client(honest(RIGHT)).review(write(world), QUESTIONS)
    cells_of(review)

    said = world.cli("reviews", "correct", review.id, "a.txt", "Fee", "$2,000", "--by", "kim").stdout
    world.cli("reviews", "verify", review.id, "a.txt", "Law")

    assert "Fee: 2000 USD" in said and "Corrected by kim" in said
    assert review.show().checked == {"verified": 1, "corrected": 1}


def test_uploads_share_a_reader_process_until_the_client_closes(world):
    def readers():
        return {each.pid for each in psutil.Process().children() if "uptier.documents.host" in each.cmdline()}

    client, others = world.client(), readers()
    upload(client, "a.html", "<html><p>One.</p></html>")
    first = readers() - others

    assert upload(client, "b.html", "<html><p>Two.</p></html>").problem is None
    assert len(first) == 1 and readers() - others == first
    client.close()
    assert readers() == others
