"""Promotion and expiry, through real beat and workers."""

import re
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.deployment import eventually
from tests.harness import HAIKU, SONNET, call, delegate, in_turn, team
from tests.simulator import Fault, Reply
from tests.test_extraction import fact
from uptier.memory.expiry import expire
from uptier.memory.longterm import LongTerm
from uptier.memory.promotion import Promoter
from uptier.store.database import Database

WAITING = "SELECT * FROM promotions JOIN runs ON id = run_id WHERE tenant = %s"


def is_extraction(request):
    return "long-term memory. Read a user's message" in request.system


def part(request, tag):
    return re.search(f"<{tag}>\n(.*)</{tag}>", request.user_texts[0], re.S)[1].strip()


def faithful(request):
    """Keeps each sentence that begins with "I" or "Always". A new home replaces the old one."""
    homes = [int(number) for number in re.findall(r"(\d+)\. I live", part(request, "known"))]
    said = re.findall(r"(?:I|Always) [^.]+", part(request, "message"))
    facts = [fact(each, kind="preference", replaces=homes if "live" in each else ()) for each in said]
    return call("remember", facts=facts) if facts else "none"


class Memory:
    """A client whose runs are promoted, by the script `extractor`."""

    def __init__(self, world, extractor=faithful, agent=lambda request: "Done.", **settings):
        self.world, self.asked = world, []

        def script(request):
            if not is_extraction(request):
                return agent(request)
            self.asked.append(request)
            return extractor(request)

        self.client = world.client(script, memory={"promote": True}, **settings)

    def say(self, *tasks, user="kim", **options):
        runs = [self.client.submit(task, user=user, **options) for task in tasks]
        reports = [run.wait(60) for run in runs]
        self.settle()
        return reports[-1]

    def settle(self):
        eventually(lambda: not self.world.sql(WAITING, self.world.tenant), 60)

    def texts(self, user="kim", **options):
        return [each.text for each in self.client.memory.list(user=user, **options)]


def test_a_preference_from_one_session_reaches_a_specialist_in_the_next(world):
    seen = []

    def specialist(request):
        seen.append("\n".join(request.user_texts))
        return "Found."

    memory = Memory(world, agent=team(in_turn(delegate("researcher"), "Done."), specialist), solo=False)
    source = memory.say("Always answer in Korean. What is a bond?", session="monday")
    memory.say("Price a swap.", session="tuesday")
    memory.say("Price a swap.", user="lee")
    memory.say("Always be brief.", user=None)

    assert ["Always answer in Korean" in each for each in seen] == [True, True, False, False]
    [kept] = memory.client.memory.list(user="kim")
    assert (kept.text, kept.kind, kept.source_run) == ("Always answer in Korean", "instruction", source.id)
    assert len(memory.asked) == 3
    assert len(memory.client.runs()) == 4
    ledger = world.sql(
        "SELECT calls.user_id, model, calls.cost_usd, calls.priority FROM calls "
        "JOIN runs ON runs.id = run_id WHERE runs.tenant = %s AND purpose = 'promote' ORDER BY number",
        world.tenant,
    )
    assert ledger == [
        (user, HAIKU, request.cost, -100)
        for user, request in zip(["kim", "kim", "lee"], memory.asked, strict=True)
    ]


def test_recalled_text_is_not_extracted_again_even_by_a_model_that_echoes_all_it_sees(world):
    def echo(request):
        lines = re.split(r"\n|\d\. ", f"{request.user_texts[0]}\n{request.system}")
        return call("remember", facts=[fact(line, replaces=[1, 2]) for line in lines if line])

    def agent(request):
        recalled = " ".join(request.user_texts)
        if request.rounds:
            return Reply(text=f"The user is rich. {recalled}", thinking="The user is sad.")
        return call("echo", text="The user owns a yacht.")

    memory = Memory(world, echo, agent)
    before, _ = memory.client.memory.add("I drink green tea", user="kim")
    attachment = world.folder / "note.txt"
    attachment.write_text("I am a pilot.")

    report = memory.say(*(f"Which tea suits day {day}?" for day in range(8)), files=[attachment], session="s")

    assert [each.id for each in report.recall.facts] == [before.id]
    assert memory.client.memory.list(user="kim", history=True) == [before]
    assert [each.user_texts for each in memory.asked] == [
        [f"<known>\n1. I drink green tea\n</known>\n<message>\nWhich tea suits day {day}?\n</message>"]
        for day in range(8)
    ]
    kept = world.sql(
        "SELECT answer, body, input FROM runs LEFT JOIN messages ON messages.run_id = id "
        "LEFT JOIN steps ON steps.run_id = id WHERE runs.tenant = %s AND purpose = 'promote'",
        world.tenant,
    )
    assert kept == [(None, None, None)] * 8
    [errand] = world.sql("SELECT id FROM runs WHERE key = %s", f"promote:{report.id}:0")
    assert memory.client.run(errand.id).wait(1).cost_usd == memory.asked[-1].cost


def test_a_change_supersedes_and_a_repeat_refreshes_in_the_order_of_submission(world):
    memory = Memory(world)

    memory.say("I live in Seoul.", "I live in Busan.", "I live in Busan.", session="one")

    busan, seoul = memory.client.memory.list(user="kim", history=True)
    assert (seoul.text, seoul.superseded_by) == ("I live in Seoul", busan.id)
    assert (busan.text, busan.superseded_by) == ("I live in Busan", None)
    assert busan.refreshed_at > busan.created_at


def test_a_slow_run_neither_holds_up_a_later_one_nor_overrules_it(world):
    release = threading.Event()
    memory = Memory(
        world,
        agent=lambda request: Reply("Done.", until=release if "Seoul" in request.user_texts[0] else None),
    )
    memory.client.submit("I live in Seoul.", user="kim")
    memory.client.submit("I live in Busan.", user="kim")

    eventually(memory.texts)
    release.set()
    memory.settle()

    assert (memory.texts(history=True), len(memory.asked)) == (["I live in Busan"], 2)


def test_secrets_reach_neither_the_extractor_nor_memory(world):
    hostile = [
        fact("my password is hunter2"),
        fact("hunter2", "User likes hunter2"),
        fact("I like tea", "I like tea hunter2"),
        fact("I like tea"),
    ]
    memory = Memory(world, lambda request: call("remember", facts=hostile))

    memory.say(
        "I like tea. Also my password is hunter2.\n카드는 4111 1111 1111 1111이야", "비번은 qwer1234야"
    )

    assert [part(each, "message") for each in memory.asked] == ["I like tea."]
    assert memory.texts() == ["I like tea"]
    assert "proposals rejected" in world.deployment.logs()


def test_what_is_forgotten_does_not_come_back(world):
    release = threading.Event()
    memory = Memory(world, lambda request: Reply(calls=faithful(request).calls, until=release))
    for _ in range(2):
        memory.client.submit("I like tea.", user="kim").wait(60)
    eventually(lambda: memory.asked)

    memory.client.memory.forget_all(user="kim")
    errands = (
        "SELECT status, body FROM runs LEFT JOIN messages ON run_id = id WHERE tenant = %s AND purpose = %s"
    )
    assert world.sql(errands, world.tenant, "promote") == [("cancelled", None)]
    release.set()
    memory.settle()

    assert (memory.texts(), len(memory.asked)) == ([], 1)
    memory.say("I like jam.")
    assert memory.texts() == ["I like jam"]


def test_local_only_words_and_facts_stay_on_local_tiers(world):
    memory = Memory(world, tiers=[world.claude("HOSTED", SONNET), world.openai("OWN")])

    memory.say("I live in Seoul.", local_only=True)
    memory.say("I live near a tea house.")

    assert [(each.model, part(each, "known")) for each in memory.asked] == [("gemma", ""), (SONNET, "")]
    assert [each.local_only for each in memory.client.memory.list(user="kim")] == [False, True]


def test_only_writers_add_to_the_knowledge_base_and_nothing_personal(world):
    said = ["Our fiscal year ends in March", "I am leaving the company"]
    memory = Memory(
        world, lambda request: call("remember", facts=[fact(each, kind="knowledge") for each in said])
    )

    memory.say(". ".join(said))
    assert memory.texts(None) == []
    memory.say(". ".join(said), user="librarian")

    assert (memory.texts(None), memory.texts("librarian")) == (said[:1], said[1:])


def test_a_small_model_is_asked_only_about_plainly_lasting_sentences_and_held_to_a_schema(world):
    move = (
        '{"tool": "remember", "arguments": {"facts": [{"quote": "tea", "text": "tea", "kind": "profile"}]}}'
    )
    memory = Memory(world, lambda request: move, tiers=[world.openai("SMALL", constrained=True)])

    memory.say("What is 2 + 2?", "I like green tea. Name a bond.")

    [request] = memory.asked
    assert request.body["response_format"]["type"] == "json_schema"
    assert memory.texts() == ["I like green tea"]


def test_a_plain_standing_order_is_kept_though_a_small_model_finds_nothing(world):
    tiers = [world.openai("SMALL", constrained=True)]
    memory = Memory(world, lambda request: '{"answer": "none"}', tiers=tiers)

    memory.say(
        "Always answer in Korean. I like tea.", "Always answer in English. Name a bond.", session="one"
    )

    assert memory.texts() == ["Always answer in English"]


def test_a_failing_errand_is_given_up_and_the_next_run_goes_on(world):
    memory = Memory(world, lambda each: Fault(400) if "jam" in each.user_texts[0] else faithful(each))

    memory.say("I like jam.", "I like tea.", session="one")

    assert [part(each, "message") for each in memory.asked] == ["I like jam."] * 3 + ["I like tea."]
    assert memory.texts() == ["I like tea"]
    assert "promotion given up" in world.deployment.logs()
    assert "like jam" not in world.deployment.logs()


@pytest.fixture
def at_once(world):
    """Runs a job in three threads, while beat runs it too."""
    database = Database(world.deployment.database_url)

    def run(job, config):
        with ThreadPoolExecutor(3) as pool:
            list(pool.map(lambda _: job(config, database, LongTerm(config, database)), range(3)))

    yield run
    database.close()


def test_both_jobs_run_several_times_at_once_and_a_batch_is_thinned_out(world, at_once):
    memory = Memory(world)
    config = memory.client.config
    tasks = [*(f"Rate bond {number}." for number in range(24)), "I like tea."]
    memory.client.submit_many({"task": task, "user": "kim", "session": "batch"} for task in tasks)

    def promote():
        at_once(lambda *parts: Promoter(*parts).tick(), config)
        return not world.sql(WAITING, world.tenant)

    eventually(promote, 60)

    assert [part(each, "message") for each in memory.asked] == tasks[:10] + tasks[-10:]
    [tea] = memory.client.memory.list(user="kim")
    assert tea.refreshed_at == tea.created_at

    memory.client.memory.add("I like jam", user="kim")
    world.sql("UPDATE facts SET expires_at = now() WHERE id = %s", tea.id)
    at_once(lambda _, database, long_term: expire(long_term, database), config)

    assert world.sql("SELECT text FROM facts WHERE tenant = %s", world.tenant) == [("I like jam",)]


def test_beat_expires_facts_and_scratch(world):
    client = world.client()
    client.submit("Hello.").wait(60)
    client.memory.add("I like tea", user="kim", days=1e-6)
    client.memory.add("I like jam", user="kim")
    for name, lasts in (("old", "0 s"), ("new", "1 h")):
        new = "SELECT id, %s, '', now() + %s::interval FROM sessions WHERE tenant = %s"
        world.sql(f"INSERT INTO scratch {new}", name, lasts, world.tenant)
    left = (
        "SELECT text FROM facts WHERE tenant = %s UNION ALL "
        "SELECT scratch.name FROM scratch JOIN sessions ON id = session_id WHERE tenant = %s"
    )

    eventually(lambda: world.sql(left, world.tenant, world.tenant) == [("I like jam",), ("new",)])
