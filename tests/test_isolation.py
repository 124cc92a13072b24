"""Every route in the OpenAPI document, against other tenants, other users and the server's own files."""

import os
import re
import sys
from typing import NamedTuple

import pytest
import schemathesis
from hypothesis import Phase, given, settings
from schemathesis.checks import not_a_server_error
from schemathesis.generation import GenerationMode

from tests.harness import call
from tests.reviewers import honest
from tests.test_review import CONTRACT, QUESTIONS, RIGHT

MARK = "zebra"
ENDLESS = ("/events", "/wait")
EXAMPLES = int(os.environ.get("FUZZ_EXAMPLES", 4))  # for each route, sound and unsound


class Route(NamedTuple):
    name: str
    method: str
    path: str
    fields: dict


class Victim:
    """A user with one of everything, and a request for each route that would reach it."""

    def __init__(self, serve, world):
        def script(request):
            return (
                call("wire", journal=str(world.journal), amount=1)
                if request.tools
                else honest(RIGHT)(request)
            )

        self.web = web = serve(script, tenants={world.tenant: {"daily_budget_usd": 5}})
        local, kim = web.local, {"user": "kim"}
        (file := world.folder / f"{MARK}.txt").write_text(CONTRACT)
        upload = local.upload(file, **kim)
        self.run, self.review = (
            local.submit(MARK, session=MARK, **kim),
            local.review([upload], QUESTIONS, **kim),
        )
        assert (self.run.wait(60).status, self.review.wait(60).status) == ("waiting", "succeeded")
        self.ids = {
            "run_id": self.run.id,
            "review_id": self.review.id,
            "fact_id": local.memory.add(f"I keep a {MARK}", **kim)[0].id,
            "schedule": local.schedules.add(MARK, delay="9d", **kim).id,
            "name": MARK,
            "user": "kim",
            "position": 0,
            "seq": 2,
            "thread_id": (thread := self.run.show().threads[0]).id,
            "step": thread.tool_calls[0].step,
        }
        job, cell = {"task": "Go.", "files": [upload.id]}, {"question": "Law"}
        review = {"files": [upload.id], "questions": ["Who?"]}
        self.bodies = {
            "submit": job,
            "submit_many": {"jobs": [job]},
            "add_schedule": job | {"delay": "9d"},
            **dict.fromkeys(["start_review", "estimate_review"], review),
            **dict.fromkeys(["verify_cell", "restore_cell"], cell),
            "correct_cell": cell | {"value": "Mars"},
            "add_fact": {"text": "I keep a cat", "replaces": [self.ids["fact_id"]]},
            "search_facts": {"query": MARK},
            "offer_files": {"files": []},
            "set_budget": {"today_usd": 6},
        }
        self.document = web.http().get("/openapi.json").json()

    @property
    def routes(self):
        for path, operations in self.document["paths"].items():
            for method, operation in operations.items():
                body = re.search(r"schemas/([\w-]+)", str(operation.get("requestBody")))
                fields = self.document["components"]["schemas"][body[1]]["properties"] if body else {}
                if path.startswith("/v1/"):
                    yield Route(operation["operationId"], method, path, fields)

    def reaches_for_it(self, route):
        return "{" in route.path or bool(re.search("upl_|file_|fact_", str(self.bodies.get(route.name))))

    def ask(self, http, route, user=None, **changed):
        body = self.bodies.get(route.name, {}) | changed
        if user and "user" in route.fields:
            body |= {"user": user}
        if user and "jobs" in body:
            body |= {"jobs": [each | {"user": user} for each in body["jobs"]]}
        content = {"json": body} if route.fields else {}
        if route.name == "upload_file":
            content = {"files": {"file": ("a.txt", b"Text.")}, "data": body}
        query = {"seconds": 0} | ({"user": user} if user else {})
        with http.stream(route.method, route.path.format(**self.ids), params=query, **content) as response:
            is_endless = "event-stream" in response.headers.get("content-type", "")
            return response.status_code, "" if is_endless else response.read().decode(errors="replace")

    def state(self):
        local = self.web.local
        lists = local.memory.list(user="kim"), local.schedules.list(), local.budget().budget_usd
        return self.run.show(), list(self.review.rows()), self.review.progress(), *lists


@pytest.fixture
def victim(serve, world):
    return Victim(serve, world)


def test_no_route_shows_or_touches_what_belongs_to_another_tenant_or_user(victim, world):
    web, before = victim.web, victim.state()
    strangers = {
        "a namesake in another tenant": (web.http(tenant=f"{world.tenant}-2", user="kim"), None, {403, 404}),
        "another tenant": (web.http(tenant=f"{world.tenant}-2"), "kim", {404}),
        "another user": (web.http(user="lee"), None, {403, 404}),
        "another user, naming them": (web.http(user="lee"), "kim", {403, 404}),
        "a monitor": (web.http(role="monitor"), "kim", {403}),
        "no key": (web.http("none"), "kim", {401}),
    }
    routes = sorted(victim.routes, key=lambda route: (route.method != "get", route.name == "erase"))

    for who, (http, user, refusals) in strangers.items():
        for route in routes:
            status, text = victim.ask(http, route, user)
            if victim.reaches_for_it(route) and route.name != "erase":  # which erases the stranger's own
                assert status in refusals, (who, route.name, text)
            elif route.name != "erase":
                assert MARK not in text and victim.run.id not in text and "rev_" not in text, (
                    who,
                    route.name,
                )
            assert status < 500 and (who != "no key" or status == 401), (who, route.name, text)

    assert victim.state() == before
    owner = web.http()
    for route in filter(victim.reaches_for_it, routes):  # so each request was sound but for its key
        status, text = victim.ask(owner, route, "kim")
        assert status in (200, 201, 409) or route.name == "forget_fact", (route.name, text)


def test_no_field_of_any_route_names_a_path_on_the_server(victim, world):
    (secret := world.folder / "secret.txt").write_text("What is the secret ingredient?")
    http, touched = victim.web.http(), []
    sys.addaudithook(
        lambda event, arguments: (
            event == "open" and str(arguments[0]) == str(secret) and touched.append(event)
        )
    )

    for route in victim.routes:
        for field in route.fields:
            for value in (str(secret), [str(secret)], [{"task": "Go.", "files": [str(secret)]}]):
                if isinstance(value, str) or route.name != "upload_file":
                    status, text = victim.ask(http, route, **{field: value})
                    assert status < 500 and "ingredient" not in text, (route.name, field, text)

    assert touched == []
    secret.read_text()
    assert touched == ["open"]


def test_schemathesis_finds_no_server_error(victim):
    """With real ids among the made-up ones, so that it gets past the first 404."""
    web, tested = victim.web, 0
    headers, document = {"Authorization": f"Bearer {web.key()}"}, victim.document
    operations = [each.ok() for each in schemathesis.openapi.from_dict(document).get_all_operations()]
    for operation in sorted(operations, key=lambda each: each.method.lower() == "delete"):
        for mode in GenerationMode if operation.body or operation.query else [GenerationMode.POSITIVE]:

            @settings(max_examples=EXAMPLES, phases=[Phase.generate])
            @given(operation.as_strategy(generation_mode=mode))
            def check(case):
                nonlocal tested
                if (tested := tested + 1) % 3 and case.path_parameters and not case.path.endswith(ENDLESS):
                    case.path_parameters = {name: victim.ids[name] for name in case.path_parameters}
                case.call_and_validate(base_url=web.url, headers=headers, checks=[not_a_server_error])

            check()

    assert tested > 3 * len(operations)
