"""The dashboard without a browser: who gets in, what they reach, and what a page may hold."""

import re
from contextlib import ExitStack
from datetime import date
from decimal import Decimal

import httpx2
import pytest
from hypothesis import given
from hypothesis import strategies as st
from selectolax.lexbor import LexborHTMLParser

from tests.harness import HAIKU, call, delegate, in_turn, team
from tests.reviewers import found, saying
from tests.simulator import Call, Fault, Reply
from uptier.errors import NotFoundError
from uptier_workers.web.pages import charts, excerpts, formats

HTML = '"><img class=planted src=x><i class=planted>글'


@pytest.fixture
def visitor():
    """`visitor(web, key)` keeps cookies, and sends the Origin that a browser would."""
    with ExitStack() as stack:

        def visit(web, key=None):
            http = httpx2.Client(base_url=web.url, headers={"Origin": web.url}, timeout=60, trust_env=False)
            stack.enter_context(http)
            assert key is None or http.post("/signin", data={"token": key}).status_code == 303
            return http

        yield visit


def texts(response, selector):
    assert response.status_code == 200
    return [
        " ".join(node.text(separator=" ").split()) for node in LexborHTMLParser(response.text).css(selector)
    ]


def test_a_stranger_signs_in_with_a_link_once_or_with_a_key_until_it_is_revoked(serve, visitor):
    web = serve()
    http, other, link, key = visitor(web), visitor(web), web.local.keys.link(), web.local.keys.create()
    assert http.get("/costs?days=7").headers["Location"] == "/signin?next=%2Fcosts%3Fdays%3D7"
    assert http.get("/v1/runs").json()["error"]["code"] == "unauthorised"

    led_here = http.get("/signin", params={"token": link}, headers={"Sec-Fetch-Site": "cross-site"})
    assert (led_here.status_code, dict(http.cookies)) == (200, {})
    cookie = http.get("/signin", params={"token": link}).headers["Set-Cookie"]
    assert ("HttpOnly" in cookie, "SameSite=lax" in cookie, "Secure" in cookie) == (True, True, False)
    assert (http.get("/runs").status_code, http.get("/v1/runs").status_code) == (200, 401)
    assert [other.get("/signin", params={"token": each}).status_code for each in (link, key.key)] == [
        403,
        403,
    ]
    assert other.post("/signin", data={"token": web.key(role="monitor")}).status_code == 403

    for wanted, reached in [("/costs?days=7", "/costs?days=7"), ("//elsewhere.invalid", "/runs")]:
        assert other.post("/signin", data={"token": key.key, "next": wanted}).headers["Location"] == reached
    web.local.keys.revoke(key.id)
    kept = {"Cookie": f"uptier={http.cookies['uptier']}"}
    http.post("/signout")
    assert (other.get("/runs").status_code, http.get("/runs", headers=kept).status_code) == (303, 303)


def test_behind_an_https_proxy_the_cookie_is_secure(serve, visitor):
    web = serve(web={"url": "https://uptier.invalid"})
    response = visitor(web).post(
        "/signin", data={"token": web.key()}, headers={"Origin": "https://uptier.invalid"}
    )
    assert "Secure" in response.headers["Set-Cookie"]


def test_a_form_works_only_from_here_and_only_once(serve, visitor):
    web = serve()
    http = visitor(web, web.key())
    page = http.get("/runs/new")
    form = {"task": "Go.", "key": LexborHTMLParser(page.text).css_first("[name=key]").attributes["value"]}
    form |= dict.fromkeys(["user", "session", "team", "tier", "priority", "budget_usd", "files"], "")
    del http.headers["Origin"]
    elsewhere = [{}, {"Origin": "null"}, {"Origin": "http://127.0.0.1:1"}, {"Sec-Fetch-Site": "same-site"}]

    for path in ("/runs", "/signin", "/signout", "/upload/files"):
        assert [http.post(path, data=form, headers=each).status_code for each in elsewhere] == [403] * 4
    first, again = (http.post("/runs", data=form, headers={"Origin": web.url}) for _ in range(2))

    [run] = web.local.runs()
    assert first.headers["Location"] == again.headers["Location"] == f"/runs/{run.id}"
    for response in (page, http.get("/nowhere"), http.get("/static/main.js")):
        assert response.headers["Content-Security-Policy"].startswith("default-src 'self';")


def test_pages_hold_only_text_and_only_the_callers_own(serve, visitor, world):
    working = in_turn(call("echo", text=HTML), call("wire", journal=HTML, amount=1))
    reviewing = saying({HTML: found(HTML, f"Its mark is {HTML}.")})
    web = serve(lambda request: (working if request.tools else reviewing)(request))
    (path := world.folder / f"{HTML}.txt").write_text(f"Its mark is {HTML}.")
    run = web.local.submit(HTML, user="kim", session=HTML, files=[path]).wait(60)
    review = web.local.review(path, [{"name": HTML, "question": "What is its mark?"}], user="kim").wait(60)
    fact, _ = web.local.memory.add(HTML, user="kim")
    its_run, its_review, step = f"/runs/{run.id}", f"/reviews/{review.id}", run.threads[0].tool_calls[0].step
    lists = ["/runs", "/approvals", "/reviews", "/memories"]
    pages = [its_run, its_review, f"{its_review}?row=0"]
    others = [f"{its_run}/answer", f"{its_run}/outputs/{step}"]
    others += [f"{its_review}/sources/0", f"{its_review}/export?format=csv"]
    actions = [f"{its_run}/{each}" for each in ("cancel", "again?how=fork", f"calls/{run.waiting_for[0].id}")]
    actions += [f"{its_review}/cells/0/0/{each}" for each in ("verify", "correct", "restore")]
    actions += [f"{its_review}/retry", f"{its_review}/cancel", f"/memories/{fact.id}/delete"]

    owner = visitor(web, web.key(user="kim", name=HTML))
    for page in map(owner.get, lists + pages):
        assert (HTML in texts(page, "main")[0], texts(page, ".planted")) == (True, [])
    assert ["html" in owner.get(each).headers["Content-Type"] for each in others] == [False] * 4
    assert texts(owner.get("/runs?session=other"), ".empty h2") == ["No runs match"]
    assert texts(owner.get("/costs"), ".tiles dd")[1] == "on 3 calls"

    for stranger in (visitor(web, web.key(user="lee")), visitor(web, web.key(f"{world.tenant}-other"))):
        assert [len(texts(stranger.get(each), ".empty")) for each in [*lists, "/costs"]] == [1] * 5
        assert {stranger.get(each).status_code for each in [*pages, *others, f"{its_run}/events"]} == {404}
        assert {stranger.post(each, data={"ruling": "approve"}).status_code for each in actions} == {404}
    assert {owner.get(f"{each}?user=lee").status_code for each in ("/runs", "/memories", "/costs")} == {403}
    assert owner.post(f"{its_run}/daily-budget", data={"budget_usd": 1}).status_code == 403
    assert owner.post(f"{its_run}/again?how=retry", data={"budget_usd": 999}).status_code == 403
    assert web.local.run(run.id).status == "waiting"


def test_buttons_take_the_place_of_commands(serve, visitor, world):
    web = serve(lambda request: Fault(400, message="No."))
    http, run = visitor(web, web.key()), web.local.submit("Go.", budget_usd=0)
    here = f"/runs/{run.wait(60).id}"
    assert texts(http.get(here), ".notice > button") == ["Raise the budget…"]
    http.post(f"{here}/again?how=retry", data={"budget_usd": "2.50"})
    assert (run.wait(60).status, run.show().budget_usd) == ("failed", Decimal("2.50"))
    assert "Retry…" in texts(http.get(here), ".head button")

    world.sim.script = lambda request: "Done."
    http.post(f"{here}/again?how=retry", data={"tier": "ADVANCED", "budget_usd": ""})
    assert (run.wait(60).answer, run.show().calls[-1].tier) == ("Done.", "ADVANCED")
    refusals = [http.get("/runs/run_0"), http.post(f"{here}/again?how=fork", data={"step": "9"})]
    assert [(each.status_code, "`uptier" in each.text) for each in refusals] == [(404, False), (422, False)]


def test_a_call_in_doubt_is_given_its_result_once(serve, visitor, world):
    asked = call("send_in_a_hurry", journal=str(world.journal), gate=str(world.folder / "never"))
    web = serve(in_turn(asked, "Done."))
    http, run = visitor(web, web.key(name="desk")), web.local.submit("Go.")
    [question] = run.wait(60).waiting_for
    assert texts(http.get("/approvals"), ".asking > form button") == [
        "Run it again",
        "It took effect…",
        "Reject…",
    ]
    form = {"ruling": "answer", "text": "Sent."}
    statuses = [http.post(f"/runs/{run.id}/calls/{question.id}", data=form).status_code for _ in range(2)]
    [use] = run.wait(60).threads[0].tool_calls
    assert (statuses, use.result, use.rulings[0].by.name) == ([303, 409], "Sent.", "desk")


def test_a_review_takes_a_file_of_questions_and_its_grid_has_pages(serve, visitor, monkeypatch):
    monkeypatch.setattr("uptier_workers.web.pages.grid._MAX_ROWS", 2)
    web = serve(saying({}))
    http, names = visitor(web, web.key(user="kim")), ["a.txt", "b.txt", "계약.txt"]
    ids = [http.post("/upload/files", files={"file": (each, each.encode())}).json()["id"] for each in names]
    questions = {"questions_file": ("질문.csv", "항목,질문\n대금,대금은 얼마인가?\n".encode("cp949"))}
    here = http.post("/reviews", data={"files": " ".join(ids), "budget_usd": 0}, files=questions).headers[
        "Location"
    ]
    review = web.local.reviews.get(here.removeprefix("/reviews/"), user="kim")
    review.wait(60)
    assert texts(http.get(here), ".notice button") == ["Raise the budget…"]
    http.post(f"{here}/retry", data={"budget_usd": 1})
    assert review.wait(60).status == "succeeded"

    assert texts(http.get(here), ".grid th") == ["Document", "대금", "a.txt", "b.txt"]
    assert texts(http.get(f"{here}?row=2"), "tbody th, .source, .pager span") == [
        "계약.txt",
        "계약.txt",
        "3\N{EN DASH}3 of 3",
    ]
    assert http.get(f"{here}?row=3").status_code == 404


def test_a_timeline_puts_a_draft_and_its_elevation_under_their_specialist(serve, visitor):
    specialist = in_turn(call("echo", text="hi"), "Found.")
    web = serve(
        team(
            in_turn(delegate("researcher"), "Done."),
            lambda request: "" if request.rounds and request.model == HAIKU else specialist(request),
        ),
        solo=False,
    )
    page = visitor(web, web.key()).get(f"/runs/{web.local.submit('Go.').wait(60).id}")
    steps = [each.split()[0] for each in texts(page, ".specialist .step")]
    assert steps == ["STANDARD", "echo", "STANDARD", "Draft", "Elevated", "ADVANCED", "Report"]
    assert texts(page, "#rises p") == ["The researcher went to ADVANCED empty reply"]


def test_a_long_run_shows_its_end_and_pages_through_the_rest(serve, visitor, monkeypatch):
    monkeypatch.setattr("uptier_workers.web.pages.timeline._LEAD_STEPS", 3)
    monkeypatch.setattr("uptier_workers.web.pages.run.STEPS_PER_PAGE", 4)
    web = serve(in_turn(*(call("echo", text=f"n{number}") for number in range(4)), "Done."))
    http, run = visitor(web, web.key()), web.local.submit("Go.").wait(60)

    def shown(**query):
        return texts(http.get(f"/runs/{run.id}", params=query), ".note, .tool .output pre")

    assert (shown(), shown(seen=3)) == (["6 earlier steps", "n3"], ["2 earlier steps", "n1", "n2", "n3"])
    assert [shown(thread=run.threads[0].id, page=page) for page in (1, 2, 3)] == [
        ["n0", "n1"],
        ["n2", "n3"],
        [],
    ]


def test_a_tools_whole_output_is_there_on_demand(serve):
    calls = [Call("haystack", {"lines": 5000}), Call("echo", {"text": "short"})]
    web = serve(in_turn(Reply(calls=calls), "Done."))
    report = web.local.submit("Go.").wait(60)
    fork = web.local.run(report.id).fork(from_step=report.calls[-1].step).wait(60)
    for each in (report, fork):
        run, (long, short) = web.client().run(each.id), each.threads[0].tool_calls
        assert (long.has_more, len(run.output(long.step).splitlines())) == (True, 5000)
        assert (short.has_more, run.output(short.step)) == (False, "short")
        with pytest.raises(NotFoundError):
            run.output(each.calls[0].step)


def test_an_answer_may_link_only_outwards_and_loads_nothing():
    links = "[a](https://a.invalid) [b](JavaScript:x) [c](/signout) [d](//d.invalid) [e](data:text/html,x)"
    html = formats.prose(f"{links} ![f](f.png) <script>x</script>\n\n| n |\n| -: |\n| 1 |")
    assert re.findall(r'href="(.*?)"', html) == ["https://a.invalid"]
    assert re.findall(r"<img|<script|style=", html) == []
    assert formats.prose('{"a": "*b* <c>"}') == "<pre>{&#34;a&#34;: &#34;*b* &lt;c&gt;&#34;}</pre>"


def test_markdown_loses_nothing_of_an_answer():
    assert (
        formats.prose("(**이익률**)은 **9.4%**입니다")
        == "<p>(<strong>이익률</strong>)은 <strong>9.4%</strong>입니다</p>\n"
    )
    assert "report.pdf" in formats.prose("It rose [1].\n\n[1]: report.pdf")
    assert all("deep" in formats.prose(mark * depth + "deep") for mark in ("> ", "- ") for depth in range(30))


def test_an_approver_sees_characters_that_would_hide():
    shown = [formats.argument(each) for each in ("계좌 1", "1\u202e23", " ", 10**20)]
    assert shown == ["계좌 1", '"1\\u202e23"', '" "', "100000000000000000000"]


@given(st.text(max_size=40), st.lists(st.tuples(st.integers(0, 40), st.integers(0, 40))), st.integers(0, 9))
def test_a_source_is_whole_and_marked_just_where_it_is_quoted(text, spans, around):
    pieces = excerpts.pieces(text, spans, around)
    assert "".join(each.text for each in pieces) == text
    marked = [each.kind == "quoted" for each in pieces for _ in each.text]
    assert marked == [any(start <= at < end for start, end in spans) for at in range(len(text))]


def test_bars_are_stacked_to_a_round_scale():
    parts = [("low", Decimal(3)), ("top", Decimal(0)), ("saved", Decimal(9))]
    drawn = charts.chart([charts.Column(date(2027, 1, 4), "", parts)], "{:f}".format, Decimal(1))
    assert [label for _, label in drawn.lines] == ["0", "5", "10", "15"]
    assert drawn.columns[0].bars == [("low", 80, 20), ("saved", 20, 60)]
