"""The dashboard as a person uses it. `make test-browser` runs these."""

import csv
import threading

import pytest
from playwright.sync_api import expect

from tests.browser import chromium, signed_in
from tests.deployment import eventually
from tests.harness import HAIKU, call, in_turn
from tests.reviewers import found, saying
from tests.simulator import Call, Reply

pytestmark = pytest.mark.browser

HTML = '<img src=x onerror="console.log(1)" class=planted><b class=planted>굵게'


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


def text_file(name, text):
    return {"name": name, "mimeType": "text/plain", "buffer": text.encode()}


def press(within, name):
    within.get_by_role("button", name=name, exact=True).click()


def assert_only_text(page, *selectors):
    for selector in selectors:
        expect(page.locator(selector).first).to_contain_text(HTML)
    expect(page.locator(".planted, main img")).to_have_count(0)


def test_a_run_is_submitted_and_watched_as_it_elevates(browser, serve):
    may_give_up, may_answer = threading.Event(), threading.Event()
    long = f"{HTML} {'straw ' * 200}needle"

    def script(request):
        if not request.rounds:
            return call("echo", text=long)
        if request.model == HAIKU:
            return Reply("", until=may_give_up)
        return Reply(f"**Done.** {HTML} ![chart](/chart.png) [here](javascript:alert(1))", until=may_answer)

    web = serve(script)
    with signed_in(browser, web, refusals=1) as page:
        page.get_by_role("link", name="New run").click()
        page.get_by_label("Task").fill(HTML)
        page.locator("[type=file]").set_input_files(text_file(f"{HTML}.txt", "A note."))
        page.get_by_label("User").fill("x" * 201)
        press(page, "Submit")
        expect(page.get_by_role("alert")).to_contain_text("at most 200")
        page.get_by_label("User").fill("kim")
        page.get_by_role("button", name="Submit", exact=True).dblclick()

        page.locator(".tool summary").click()
        page.get_by_role("link", name="Show all of it").click()
        expect(page.locator(".output pre")).to_have_text(long)
        expect(page.locator(".rise")).to_have_count(0)
        may_give_up.set()
        expect(page.locator(".rise")).to_contain_text("Elevated from STANDARD to ADVANCED", timeout=8000)
        expect(page.locator(".rise")).to_contain_text("empty reply")
        expect(page.locator("#status")).to_have_text("Running")
        may_answer.set()

        expect(page.locator("#answer strong")).to_have_text("Done.")
        expect(page.locator(".output pre")).to_be_visible()
        expect(page.locator(".output pre")).to_have_text(long)
        expect(page.locator(".prose a")).to_have_count(0)
        assert_only_text(page, "h1", "#answer", ".arguments", ".output", "#files")
        [run] = web.local.runs()
        assert (run.task, run.user, run.status) == (HTML, "kim", "succeeded")

        page.locator(".call summary").last.click()
        page.get_by_role("button", name="Fork from here").last.click()
        press(page, "Start the fork")
        expect(page.locator(".crumbs")).not_to_contain_text(run.id)
        expect(page.locator("#status")).to_have_text("Succeeded")
        expect(page.locator(".call")).to_have_count(1)


def test_calls_are_approved_edited_and_rejected_while_the_inbox_changes(browser, serve, world):
    wires = [
        Call("wire", {"journal": str(world.journal), "amount": amount}) for amount in (101, 102, 103, 104)
    ]
    web = serve(in_turn(Reply(calls=wires), "Paid."))
    run = web.local.submit(HTML)
    eventually(lambda: len(web.local.approvals()) == 4)
    with signed_in(browser, web, refusals=1) as page:
        page.get_by_role("link", name="Approvals").click()
        count, cards = page.locator("#nav .count"), page.locator(".asking")
        expect(count).to_have_text("4")
        assert_only_text(page, ".origin")
        press(cards.last, "Approve")
        expect(count).to_have_text("3")

        press(cards.last, "Reject…")
        cards.last.get_by_label("Reason").fill("Too ")
        run.reject(run.show().waiting_for[0].id)
        expect(count).to_have_text("2")
        page.keyboard.type("much.")
        press(cards.last, "Reject the call")
        expect(count).to_have_text("1")

        press(cards, "Edit arguments…")
        arguments = cards.get_by_label("Arguments, as JSON")
        given = arguments.input_value()
        arguments.fill(given.replace(": 102", ': "lots"'))
        press(cards, "Approve with these")
        expect(page.get_by_role("alert")).to_contain_text("do not suit wire")
        arguments.fill(given.replace(": 102", ": 5"))
        press(cards, "Approve with these")
        expect(page.get_by_text("Nothing waits for you")).to_be_visible()

        page.goto(f"/runs/{run.id}")
        expect(page.locator("#answer")).to_contain_text("Paid.")
        expect(page.locator(".tool summary .tag")).to_contain_text(
            ["Edited and approved by desk", "Rejected by desk", "Approved by desk"]
        )
    assert sorted(each["label"] for each in world.effects()) == [5, 104]
    assert world.sim.requests[-1].last_results[2].text.endswith("Too much.")


def test_a_cell_is_checked_against_its_source_corrected_and_exported(browser, serve):
    quote, law = "The fee is USD 500 a month.", f"Korean law applies {HTML}."
    web = serve(saying({"Fee?": found("USD 500", quote), "Law?": found(f"Korean {HTML}", law)}))
    text = f"😀 {HTML}\n\n" + "Nothing is said here.\n\n" * 200 + f"{quote}\n\n{law}"
    with signed_in(browser, web) as page:
        page.goto("/reviews/new")
        page.locator("[data-upload]").set_input_files(
            [text_file(f"{HTML}.txt", text), text_file("z.pdf", "%PDF-")]
        )
        page.get_by_label("Questions, one to a line").fill("Fee? [number]\nLaw?")
        press(page, "Estimate the cost")
        expect(page.locator("output")).to_contain_text("2 unanswered cells in 2 documents")
        press(page, "Start the review")
        expect(page.locator("#status")).to_have_text("Succeeded")

        fee, governing_law = page.locator("#row-0 a").all()
        governing_law.click()
        press(page, "Verify")
        expect(page.locator(".panel")).to_contain_text("Verified by desk")
        assert_only_text(page, "#row-0 th", "#row-0 td:last-child", ".answer", "mark")
        governing_law.press("ArrowLeft")
        expect(page.locator("mark")).to_have_text(quote)
        expect(page.locator("mark")).to_be_in_viewport()
        page.locator(".panel summary").click()
        page.get_by_label("Answer", exact=True).fill("6,000")
        press(page, "Save the correction")
        expect(fee).to_have_text("6,000 USD")
        expect(page.locator(".panel")).to_contain_text("The model said: 500 USD")

        with page.expect_download() as download:
            page.get_by_role("link", name="CSV").click()
        with download.value.path().open(encoding="utf-8-sig", newline="") as file:
            assert "6000" in list(csv.reader(file))[1]


def test_a_memory_is_added_and_deleted_in_the_viewers_zone_and_theme(browser, serve):
    web = serve()
    run = web.local.submit("Go.").wait(60)
    with signed_in(browser, web, timezone_id="Asia/Seoul", color_scheme="dark") as page:
        expect(page.locator("time")).to_contain_text(
            f"{(run.created_at.timestamp() // 3600 + 9) % 24:02.0f}:"
        )
        expect(page.locator("body")).to_have_css("background-color", "rgb(16, 17, 20)")
        press(page, "Switch between light and dark")
        page.get_by_role("link", name="Costs").click()
        expect(page.locator(".head")).to_contain_text("Asia/Seoul")
        expect(page.locator("body")).to_have_css("background-color", "rgb(252, 252, 253)")

        page.get_by_role("link", name="Memories").click()
        press(page, "Add a fact")
        page.get_by_label("Fact", exact=True).fill(HTML)
        press(page, "Remember it")
        assert_only_text(page, "tbody td")
        press(page, "Delete")
        press(page, "Delete the fact")
        expect(page.get_by_text("Nothing is remembered yet")).to_be_visible()
        assert web.local.memory.list(user=None) == []

        press(page, "Sign out")
        expect(page.get_by_role("heading")).to_have_text("Sign in to Uptier")
