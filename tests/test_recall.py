"""What a run is given from long-term memory, and how."""

import json

from tests.deployment import eventually
from tests.harness import SONNET, delegate, in_turn, team

KOREAN, TEA, DOG = "Always answer in Korean.", "Kim drinks tea, never coffee.", "Kim's dog is called Bori."


def recalled(report):
    return [each.text for each in report.recall.facts]


def test_the_supervisor_recalls_once_and_its_specialists_get_the_same_note(world):
    client = world.client(
        team(in_turn(delegate("researcher", "coder"), "Done."), lambda _: "Yes."), solo=False
    )
    for fact in (KOREAN, TEA, DOG):
        client.memory.add(fact, user="kim")

    report = client.submit("Order my usual beverage.", user="kim").wait(60)

    assert recalled(report) == [KOREAN, TEA]
    [note] = {request.user_texts[1] for request in world.sim.requests}
    data = json.loads(note.partition("\n")[2])
    assert (data["standing_preferences"], [each["text"] for each in data["facts"]]) == ([KOREAN], [TEA])
    assert len(world.sql("SELECT * FROM steps WHERE run_id = %s AND kind = 'recall'", report.id)) == 1
    assert f"recalled {TEA}" in world.cli("show", report.id).stdout
    world.assert_sound(report)


def test_memories_leave_the_shared_prefix_and_a_sessions_cache_whole(world):
    client = world.client()
    client.memory.add(TEA, user="kim")
    client.memory.add(DOG, user="kim")

    stranger, first, second = (
        client.submit(task, user=user, session="s").wait(60)
        for task, user in (("Which tea?", "lee"), ("Which tea?", "kim"), ("What is my pet called?", "kim"))
    )

    assert (recalled(stranger), recalled(first), DOG in recalled(second)) == ([], [TEA], True)
    assert first.calls[0].cache_read_tokens > 0
    assert second.calls[0].cache_read_tokens == first.calls[0].prompt_tokens


def test_a_session_is_not_told_twice_and_is_told_to_disregard_what_is_forgotten(world):
    client = world.client(team(in_turn(delegate("coder"), "Done."), lambda _: "Yes."), solo=False)
    client.memory.add(KOREAN, user="kim")

    def notes():
        """What is new for the supervisor, and what the specialist gets."""
        world.sim.reset()
        client.submit("Hello.", user="kim", session="s").wait(60)
        lead, specialist, _ = (each.user_texts[-1] for each in world.sim.requests)
        return lead.rpartition("\n")[2], KOREAN in specialist

    assert notes() == (f'{{"standing_preferences":["{KOREAN}"]}}', True)
    assert notes() == ('{"standing_preferences":"as before"}', True)
    client.memory.forget_all(user="kim")
    assert notes()[0].startswith('{"notices":["Disregard all earlier notes')
    assert notes() == ("Hello.", False)


def test_a_new_segment_spells_out_the_preferences_again(world):
    client = world.client(short_term={"max_tokens": 1000, "strategy": "truncate"})
    client.memory.add(KOREAN, user="kim")

    for _ in range(3):
        report = client.submit("Hello. " * 200, user="kim", session="s").wait(60)

    assert report.threads[0].compactions and KOREAN in "".join(world.sim.requests[-1].user_texts)


def test_a_small_model_is_given_its_memories_before_the_request(world):
    client = world.client(
        tiers=[world.openai("SMALL", constrained=True)], agents={"researcher": {"tools": []}}
    )
    client.memory.add(TEA, user="kim")

    client.submit("Which tea?", user="kim").wait(60)

    assert world.sim.requests[0].user_texts == [f"(I told you earlier: {TEA})\n\nWhich tea?"]


def test_a_run_gets_only_what_it_may_see(world):
    client = world.client(tiers=[world.openai("STANDARD"), world.claude("ADVANCED", SONNET)])
    client.memory.add(KOREAN, user="kim", local_only=True)
    client.memory.add(TEA, user="kim", local_only=True)
    client.memory.add("The office serves coffee.", user=None)

    def given(who=client, **how):
        return set(recalled(who.submit("What can I drink?", **how).wait(60)))

    assert given(user="kim", local_only=True) == {KOREAN, TEA, "The office serves coffee."}
    assert given(user="kim") == given(user="lee") == given() == {"The office serves coffee."}
    assert given(world.client(tenant="another"), user="kim") == set()


def test_with_no_memory_worker_a_run_goes_on_says_so_and_keeps_standing_preferences(own_world):
    own_world.deployment.settings["memory"]["timeout_seconds"] = 0.2
    own_world.deployment.start("worker", "beat")
    client = own_world.client()
    client.memory.add(KOREAN, user="kim")
    client.memory.add(TEA, user="kim")
    eventually(lambda: "worker started" in own_world.deployment.logs())

    report = client.submit("Which tea?", user="kim").wait(60)

    assert (report.answer, recalled(report)) == ("Done.", [KOREAN])
    assert report.recall.unavailable == "No memory worker took the step in time."
    assert "could not be searched" in own_world.sim.requests[0].user_texts[1]
