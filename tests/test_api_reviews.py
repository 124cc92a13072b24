"""Uploads and reviews over HTTP, and through the remote client."""

import inspect
import io
import json

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from tests.reviewers import honest
from tests.test_corrections import CORRUPT
from tests.test_review import CONTRACT, QUESTIONS, RIGHT, cells_of, many, write
from uptier.documents.uploads import Uploads
from uptier.errors import ForbiddenError, NotFoundError, RefusedError, TooLargeError, UnreadableError
from uptier.remote.reviews import RemoteReview, RemoteReviews
from uptier.review.controls import Review, Reviews
from uptier.review.questions import load_questions
from uptier.review.questions.entries import as_entry


@pytest.fixture
def received(monkeypatch):
    """The name of each file whose bytes reach the server."""
    names, add = [], Uploads.add

    def noting(self, file, **options):
        names.append(options["name"])
        return add(self, file, **options)

    monkeypatch.setattr(Uploads, "add", noting)
    return names


def post_file(http, name="a.txt", **fields):
    response = http.post("/v1/files", files={"file": (name, CONTRACT.encode())}, data=fields)
    assert response.status_code == 201, response.text
    return response.json()


def test_a_remote_review_has_the_results_of_a_local_one_and_sends_nothing_twice(serve, received):
    web = serve(honest(RIGHT), web={"max_upload_mb": 0.1})
    folder, remote = write(web.world, **many(2), **{'계약 "1"': CONTRACT}), web.client()
    (folder / "bad.pdf").write_bytes(CORRUPT)
    (folder / "broken.txt").symlink_to("nowhere")
    (questions := folder / "questions.json").write_text(json.dumps(QUESTIONS))

    estimate = remote.reviews.estimate(folder, questions)
    assert estimate.model_dump_json() == web.local.reviews.estimate(folder, questions).model_dump_json()
    review = remote.review(folder, questions)
    report, local = review.wait(60), web.local.review(folder, questions)

    assert remote.review(folder, questions).id == review.id and len(web.world.sim.requests) == 3
    assert [name for name in sorted(received) if name != "bad.pdf"] == ["c0.txt", "c1.txt", '계약 "1".txt']
    assert (report.status, report.cells, review.questions) == (
        "succeeded",
        local.show().cells,
        local.questions,
    )
    verified = review.verify(2, "Law", by="lee", seen=next(review.rows(2)).cells["Law"])
    assert review.correct(2, "Fee", value=2500).value == "2500" and verified.checked.by.key_id
    assert list(review.rows()) == list(local.rows()) and list(review.rows(1, 2)) == list(local.rows(1, 2))
    assert review.source(2) == local.source(2) and review.restore(2, "Fee").value == "1500"
    for each, name in [(review, "remote.csv"), (local, "local.csv")]:
        each.export(web.world.folder / name)
    assert (web.world.folder / "remote.csv").read_bytes() == (web.world.folder / "local.csv").read_bytes()
    assert [each.id for each in remote.reviews.latest()] == [review.id, local.id]
    assert [each.id for each in remote.reviews.latest(before=review.id)] == [local.id]
    assert remote.review(folder, questions, sample=2).progress().sample_of == 5
    with pytest.raises(NotFoundError):
        remote.reviews.get(review.id, user="kim")

    (large := folder / "large.txt").write_text("word " * 2_000_000)
    with pytest.raises(TooLargeError):
        remote.upload(large)
    assert "limit of 0.1 MB" in next(remote.review(large, questions).rows()).problem


def test_a_file_of_many_jobs_is_sent_once(serve, received):
    web = serve(lambda request: "Done.")
    remote, path = web.client(), write(web.world) / "a.txt"
    stream = remote.upload(io.BytesIO(b"Notes."), name="2024/notes.txt")

    jobs = [{"task": "Read.", "files": [path, stream], "key": str(number)} for number in range(3)]
    runs = remote.submit_many(jobs)
    remote.schedules.remove(remote.schedules.add("Read.", delay="1h", files=path).id)

    assert received == ["2024/notes.txt", "a.txt"]
    assert [each.id for each in web.local.submit_many(jobs)] == [each.id for each in runs]
    (large := path.with_name("large.txt")).write_text(CONTRACT * 15_000)
    assert remote.upload(large) == web.local.upload(large)
    path.with_suffix(".pdf").write_bytes(CORRUPT)
    with pytest.raises(UnreadableError, match=r"a\.pdf"):
        remote.submit("Read.", files=path.with_suffix(".pdf"))
    with pytest.raises(RefusedError, match="No such file"):
        remote.submit("Read.", files="missing.txt")
    assert {each.wait(60).status for each in runs} == {"succeeded"}


def test_a_review_by_plain_http_from_upload_to_export(serve):
    web = serve(honest(RIGHT))
    http = web.http(role="user", user="kim")
    files = [post_file(http, name)["id"] for name in ("2024/계약.txt", "b.txt")]
    file = {"text": "name,question,type\nFee,월 요금은?,number\n", "format": "csv"}

    where = http.post("/v1/reviews", json={"files": files, "question_file": file}).headers["location"]
    cells_of(web.local.reviews.get(where.rpartition("/")[2], user="kim"))
    cell = http.post(f"{where}/rows/0/correct", json={"question": "Fee", "value": "2,000"}).json()

    first = http.get(f"{where}/rows", params={"limit": 1}).json()
    last = http.get(f"{where}/rows", params={"cursor": first["next"]}).json()
    assert [(row["file"], row["cells"]["Fee"]) for row in first["items"]] == [("2024/계약.txt", cell)]
    assert ([row["position"] for row in last["items"]], last["next"]) == ([1], None)
    assert (cell["value"], cell["checked"]["by"]["name"]) == ("2000", "kim")
    export = http.get(f"{where}/export", params={"format": "csv"})
    assert export.headers["content-disposition"] == f'attachment; filename="{where.rpartition("/")[2]}.csv"'
    assert "Corrected by kim" in export.text and http.get(f"{where}/export").content.startswith(b"PK")


def test_nobody_else_reaches_a_review_or_an_upload_and_no_field_names_a_path(serve, received):
    web = serve(honest(RIGHT))
    http, path = web.http(role="user", user="kim"), write(web.world) / "a.txt"
    asked = {"files": [post_file(http)["id"]], "questions": QUESTIONS}
    where = http.post("/v1/reviews", json=asked).headers["location"]
    column = {"question": "Law"}

    for other in (web.http(role="user", user="lee"), web.http(tenant=f"{web.world.tenant}2")):
        tried = [
            *(other.get(where + end) for end in ("", "/progress", "/rows", "/rows/0/source", "/export")),
            *(other.post(f"{where}/rows/0/{end}", json=column) for end in ("verify", "correct", "restore")),
            *(other.post(where + end) for end in ("/retry", "/cancel")),
            *(other.post(f"/v1/reviews{end}", json=asked) for end in ("", "/estimate")),
            other.post("/v1/runs", json={"task": "Read.", "files": asked["files"]}),
            other.get("/v1/reviews", params={"cursor": where.rpartition("/")[2]}),
        ]
        assert {each.status_code for each in tried} == {404} and not other.get("/v1/reviews").json()["items"]
    for change, status in [
        ({"files": [str(path)]}, 404),
        ({"questions": str(path)}, 422),
        ({"questions": None}, 422),
        ({"exclude": [str(path)]}, 422),
        ({"user": "lee"}, 403),
        ({"budget_usd": 1000}, 403),
        ({"priority": 100}, 403),
    ]:
        assert http.post("/v1/reviews", json=asked | change).status_code == status
    assert http.post("/v1/runs", json={"task": "Read.", "files": [str(path)]}).status_code == 404
    assert http.post(f"{where}/retry", json={"budget_usd": 1000}).status_code == 403
    assert http.post(f"{where}/rows/0/verify", json=column | {"by": "lee"}).status_code == 403
    assert http.post("/v1/files", files=[("file", ("a", b"a")), ("file", ("b", b"b"))]).status_code == 422
    assert http.post("/v1/files", files={"file": ("a", b"a")}, data={"path": str(path)}).status_code == 422
    lee = web.client(role="user", user="lee")
    with pytest.raises(ForbiddenError):
        lee.upload(path, user="kim")
    lee.reviews.estimate(path, QUESTIONS)
    assert received == ["a.txt", "a.txt"]  # that another user has a file does not show
    cells_of(web.local.reviews.get(where.rpartition("/")[2]))


def test_a_remote_review_waits_for_money_and_is_retried_or_cancelled(serve):
    web = serve(honest(RIGHT))
    remote, folder = web.client(), write(web.world)
    retried, cancelled = (remote.review(folder, QUESTIONS, budget_usd="0.000001", user=each) for each in "ab")
    assert retried.wait(60).waits_for == cancelled.wait(60).waits_for == "budget"

    retried.retry(budget_usd=5)
    cancelled.cancel()

    assert cells_of(retried)["Fee"].value == "1500" and cancelled.progress().status == "cancelled"
    assert cancelled.correct(0, "Law", value="Korea").checked.earlier_status is None
    assert cancelled.restore(0, "Law") is None


@pytest.mark.parametrize(("local", "remote"), [(Reviews, RemoteReviews), (Review, RemoteReview)])
def test_remote_methods_take_the_same_arguments(local, remote):
    for name, method in inspect.getmembers(local, inspect.isfunction):
        if not name.startswith("_"):
            assert [*inspect.signature(getattr(remote, name)).parameters] == [
                *inspect.signature(method).parameters
            ]


WORDS = st.lists(
    st.sampled_from(
        ["Fee", "요금", " ", "?", ":", "(date)", "[yes/no]", "1.", "-", "|", ",", "/", "\n", '"', "n/a"]
    ),
    min_size=1,
    max_size=5,
).map("".join)
FIELDS = {
    "name": WORDS,
    "type": st.sampled_from(["text", "choice", "date"]),
    "choices": WORDS | st.lists(WORDS),
}


@settings(derandomize=True, deadline=None, max_examples=300)
@given(WORDS | st.fixed_dictionaries({"question": WORDS}, optional=FIELDS))
@example({"name": "Cap", "description": "Is liability capped? [yes/no]"})
def test_questions_that_the_client_has_parsed_mean_the_same_to_the_server(entry):
    try:
        parsed = load_questions([entry])
    except RefusedError:
        return
    assert load_questions([as_entry(each) for each in parsed]) == parsed
