"""One deployment, the three ways in to it, and the things that features are timed on."""

import re
import socket
import subprocess
import tomllib
from contextlib import ExitStack, closing, contextmanager
from functools import cache
from itertools import count

import httpx2

from tests import reviewers
from tests.deployment import PROCFILE, Deployment, eventually
from tests.embedder import write_embedder
from tests.harness import World, call, delegate, is_supervisor
from tests.simulator import Simulator
from uptier import Client
from uptier_workers.web.gate import COOKIE

ROUNDS = 10
"""Of each specialist in a long run."""
ANSWER = "Revenue rose in the third quarter. 매출이 3분기에 늘었습니다."
_TOOLS = ["echo", "wire", "read_file"]
_SETTINGS = {
    "agents": {
        name: {"description": "Looks things up", "prompt": "Check the figures.", "tools": _TOOLS}
        for name in ("clerk", "auditor")
    },
    "teams": {"default": {"agents": ["clerk"]}, "pair": {"agents": ["clerk", "auditor"]}},
    "caps": {"model_calls": 100_000, "tool_calls": 100_000, "budget_usd": 1000},
}
_SPECIALISTS_AT_ONCE = 5


def script(request):
    if not request.tools:
        return _review(*reviewers.asked(request))
    task = request.user_texts[-1]
    if is_supervisor(request):
        is_done = len(request.results) * ROUNDS >= int(re.search(r"Take (\d+)", task)[1])
        return ANSWER if is_done else delegate(*["clerk"] * _SPECIALISTS_AT_ONCE)
    if "Pay" in task and not request.rounds:
        return call("wire", journal="journal", amount=100)
    if (file := re.search(r"Summarise (\S+)", task)) and not request.rounds:
        return call("read_file", name=file[1])
    if "part " in task and request.rounds < ROUNDS:
        return call("echo", text=f"Page {request.rounds}: {ANSWER * 10}")
    return ANSWER


def _review(text, questions):
    """Every other question has an answer, with a quote."""
    quotes = re.findall(r"(?<=\. )[A-Z][^.\n]{60,400}\.", text)
    return reviewers.reply(
        reviewers.found(quotes[n][:30], quotes[n]) if n % 2 and n < len(quotes) else reviewers.ABSENT
        for n in range(len(questions))
    )


@contextmanager
def open_site(servers, folder, inputs):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    memory = {"embedder": write_embedder(folder / "embedder"), "index_folder": "index", "timeout_seconds": 90}
    with ExitStack() as stack:
        deployment = stack.enter_context(Deployment(servers, folder / "deployment", {"workers": {}}))
        world = World(deployment, stack.enter_context(Simulator(script, record=False)), folder)
        local = stack.enter_context(world.client(memory=memory, web={"port": port}, **_SETTINGS))
        deployment.settings = tomllib.loads((folder / "uptier.toml").read_text())
        deployment.start(*PROCFILE, "web")
        key, url = local.keys.create().key, f"http://127.0.0.1:{port}"
        eventually(lambda: "web started" in deployment.logs() or deployment.processes["web"].poll(), 60)
        assert deployment.processes["web"].poll() is None, deployment.logs()
        cookies = {COOKIE: local.keys.sign_in(key).key}
        browser = stack.enter_context(httpx2.Client(base_url=url, cookies=cookies, trust_env=False))
        remote = stack.enter_context(closing(Client(url=url, api_key=key)))
        yield Site(world, inputs, local, remote, browser)


class Site:
    """What is only read is made once for each size. What is used up is made for each take."""

    def __init__(self, world, inputs, local, remote, browser):
        self.world, self.inputs, self.local, self.remote, self.browser = world, inputs, local, remote, browser
        self.questions = inputs.write_questions(world.folder / "questions.yaml")
        self._numbers = count()
        self.once = cache(lambda make, *arguments: make(self, *arguments))

    def command(self, *arguments):
        world = self.world
        where = {"cwd": world.folder, "env": world.deployment.environment}
        done = subprocess.run(world.command(*arguments), capture_output=True, **where)
        assert done.returncode == 0, done.stderr.decode()

    def new_name(self):
        return f"name-{next(self._numbers)}"

    def new_path(self, suffix=""):
        return self.world.folder / f"{self.new_name()}{suffix}"

    def document(self, pages, suffix):
        return self.inputs.write_document(self.new_path(suffix), pages)

    def contracts(self, files):
        return self.inputs.write_contracts(self.new_path(), files)

    def long_run(self, rounds):
        return succeeded(self.local.submit(f"Take {rounds} rounds.", team="pair")).id

    def review(self, files):
        folder = self.contracts(files)
        return succeeded(self.local.review(folder, self.questions, user=self.new_name())).id

    def user_with_runs(self, runs, task="Check the accounts.", session=None, status="succeeded"):
        user = self.new_name()
        for run in self.local.submit_many([{"task": task, "user": user, "session": session}] * runs):
            assert run.wait(120).status == status
        return user

    def user_with_turns(self, turns):
        return self.user_with_runs(turns, session="chat")

    def user_with_approvals(self, runs):
        return self.user_with_runs(runs, "Pay the bill.", status="waiting")

    def user_with_schedules(self, schedules):
        user = self.new_name()
        for _ in range(schedules):
            self.local.schedules.add("Check the accounts.", delay="30d", user=user)
        return user

    def user_with_facts(self, facts):
        user = self.new_name()
        for _ in range(facts):
            self.local.memory.add(self.fact(), user=user)
        return user

    def fact(self):
        return f"Holds bonds of {self.inputs.words(6)}."


def succeeded(work):
    """The report of a run or a review, once it has ended."""
    report = work.wait(200)
    assert report.status == "succeeded", report
    return report
