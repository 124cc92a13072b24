"""The features. Each row makes what it needs, untimed, and gives its command and its call."""

from collections.abc import Callable
from typing import NamedTuple

from benchmarks.features.site import Site, succeeded
from uptier.routing.pipeline import export
from uptier.routing.pipeline.tally import Tally


class Take(NamedTuple):
    command: list | None
    call: Callable | None = None
    """It is given the local client or the remote one."""
    page: str | None = None


class Feature(NamedTuple):
    prepare: Callable[[Site, int], Take]
    usual: int
    unit: str
    ways: tuple[str, ...] = ("cli", "client", "http")


def attachment(site, pages):
    file, user = site.once(Site.document, pages, ".pdf"), site.new_name()
    task = f"Summarise {file.name}"
    return Take(
        ["run", task, "--file", file, "--user", user],
        lambda client: succeeded(client.submit(task, files=[file], user=user)),
    )


def of_long_run(command, call):
    def prepare(site, rounds):
        run = site.once(Site.long_run, rounds)
        return Take([*command, run], lambda client: call(client.run(run)), f"/runs/{run}")

    return prepare


def fork(site, rounds):
    """From its last step."""
    run = site.once(Site.long_run, rounds)
    step = site.local.run(run).show().calls[-1].step
    return Take(["fork", run, "--from", step], lambda client: client.run(run).fork(from_step=step))


def approvals(site, runs):
    user = site.once(Site.user_with_approvals, runs)
    return Take(
        ["approvals", "--user", user, "--limit", runs], lambda client: client.approvals(user=user, limit=runs)
    )


def approve(site, runs):
    run = site.local.submit("Pay the bill.", user=site.once(Site.user_with_approvals, runs))
    assert run.wait(60).status == "waiting"
    return Take(["approve", run.id], lambda client: client.run(run.id).approve())


def turn(site, turns):
    user, task = site.once(Site.user_with_turns, turns), "And the year before?"
    return Take(
        ["run", task, "--user", user, "--session", "chat"],
        lambda client: succeeded(client.submit(task, user=user, session="chat")),
    )


def schedule_add(site, schedules):
    user, task, cron = site.once(Site.user_with_schedules, schedules), "Close the year.", "0 9 1 1 *"
    return Take(
        ["schedule", "add", task, "--cron", cron, "--user", user],
        lambda client: client.schedules.add(task, cron=cron, user=user),
    )


def schedule_list(site, schedules):
    user = site.once(Site.user_with_schedules, schedules)
    return Take(["schedule", "list", "--user", user], lambda client: client.schedules.list(user=user))


def memory(action, text=lambda site: []):
    def prepare(site, facts):
        user, given = site.once(Site.user_with_facts, facts), text(site)
        return Take(
            ["memory", action, *given, "--user", user],
            lambda client: getattr(client.memory, action)(*given, user=user),
        )

    return prepare


def read(suffix):
    def prepare(site, pages):
        file, user = site.once(Site.document, pages, suffix), site.new_name()
        return Take(["read", file], lambda client: client.upload(file, user=user))

    return prepare


def estimate(site, files):
    folder, user = site.once(Site.contracts, files), site.new_name()
    return Take(
        ["review", folder, "--questions", site.questions, "--user", user, "--estimate"],
        lambda client: client.reviews.estimate(folder, site.questions, user=user),
    )


def review(site, files):
    folder, user = site.once(Site.contracts, files), site.new_name()
    return Take(
        ["review", folder, "--questions", site.questions, "--user", user],
        lambda client: succeeded(client.review(folder, site.questions, user=user)),
    )


def rows(site, files):
    done = site.once(Site.review, files)
    return Take(["reviews", "export", done], lambda client: list(client.reviews.get(done).rows()))


def exported(suffix):
    def prepare(site, files):
        done, out = site.once(Site.review, files), site.new_path(suffix)
        return Take(
            ["reviews", "export", done, "--out", out], lambda client: client.reviews.get(done).export(out)
        )

    return prepare


def erase(site, runs):
    user = site.user_with_runs(runs)
    return Take(["erase", "--user", user, "--yes"], lambda client: client.erase(user))


def router_export(site, runs):
    user, out = site.once(Site.user_with_runs, runs), site.new_path(".jsonl")
    return Take(
        ["router", "export", "--user", user, "--out", out],
        lambda client: export.export(export.stored_recordings(client, user=user), out, Tally()),
    )


FEATURES = {
    "attachment": Feature(attachment, 20, "pages"),
    "show": Feature(of_long_run(["show"], lambda run: run.show()), 100, "rounds"),
    "run_page": Feature(of_long_run([], None), 100, "rounds", ("page",)),
    "events": Feature(of_long_run([], lambda run: list(run.events())), 100, "rounds", ("client", "http")),
    "explain": Feature(of_long_run(["router", "explain"], lambda run: run.explain()), 100, "rounds"),
    "fork": Feature(fork, 100, "rounds"),
    "approvals": Feature(approvals, 20, "waiting"),
    "approve": Feature(approve, 20, "waiting"),
    "session_turn": Feature(turn, 20, "turns"),
    "schedule_add": Feature(schedule_add, 50, "stored"),
    "schedule_list": Feature(schedule_list, 50, "stored"),
    "memory_add": Feature(memory("add", lambda site: [site.fact()]), 200, "facts"),
    "memory_list": Feature(memory("list"), 200, "facts"),
    "memory_search": Feature(memory("search", lambda site: ["Which bonds do I hold?"]), 200, "facts"),
    "read_pdf": Feature(read(".pdf"), 20, "pages"),
    "read_docx": Feature(read(".docx"), 20, "pages"),
    "review_estimate": Feature(estimate, 10, "files"),
    "review_run": Feature(review, 10, "files"),
    "review_rows": Feature(rows, 50, "files"),
    "export_xlsx": Feature(exported(".xlsx"), 50, "files"),
    "export_csv": Feature(exported(".csv"), 50, "files"),
    "export_jsonl": Feature(exported(".jsonl"), 50, "files"),
    "erase": Feature(erase, 20, "runs"),
    "router_export": Feature(router_export, 20, "runs", ("cli", "client")),
}
