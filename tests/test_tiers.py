"""Elevation on evidence, the lock, pins, minimums and local_only."""

import psycopg
import pytest

from tests.harness import HAIKU, OPUS, SONNET, call, delegate, in_turn, is_supervisor, team, tiers_and_reasons
from tests.simulator import Call, Model, Reply
from uptier.errors import RefusedError

LOW = ("STANDARD", "lowest tier")


def until_elevated(*cheap_replies):
    cheap = in_turn(*cheap_replies)
    return lambda request: "Done." if request.model == SONNET else cheap(request)


@pytest.mark.parametrize(
    ("replies", "cheap_calls", "reason"),
    [
        ([call("echo", seconds="soon")], 1, "invalid tool arguments"),
        ([call("teleport")], 1, "invalid tool arguments"),
        ([call("broken", attempt=1), call("broken", attempt=2)], 2, "repeated tool errors"),
        ([call("echo", text="a")], 2, "repeated call"),
        ([Reply(" \n")], 1, "empty reply"),
    ],
)
def test_evidence_elevates(world, replies, cheap_calls, reason):
    report = world.run(until_elevated(*replies))

    assert tiers_and_reasons(report) == [*[LOW] * cheap_calls, ("ADVANCED", reason)]
    assert report.answer == "Done."


def test_one_tool_error_a_second_look_at_the_clock_and_a_reread_after_a_write_are_no_evidence(world):
    read = call("echo", text="balance")
    report = world.run(
        in_turn(
            call("broken"),
            call("now"),
            call("now"),
            read,
            call("send", journal=str(world.journal)),
            read,
            "Done.",
        )
    )

    assert tiers_and_reasons(report) == [LOW] * 7


def test_a_rejected_draft_is_recorded_and_billed_but_neither_run_nor_replayed(world):
    report = world.run(until_elevated(call("send", journal=str(world.journal))))

    assert len(world.effects()) == 1
    assert len(world.sim.requests[-1].results) == 1
    assert [draft.calls[0].name for draft in report.threads[0].rejected_drafts] == ["send"]
    assert (len(report.calls), report.cost_usd) == (3, world.sim.bill())


def test_a_ladder_is_climbed_a_rung_at_a_time_by_place_and_not_by_name(world):
    tiers = [world.openai("Z"), world.claude("M", HAIKU), world.claude("B", SONNET), world.claude("A", OPUS)]
    report = world.run(lambda request: "Done." if request.model == SONNET else "", tiers=tiers)

    assert [each.tier for each in report.calls] == ["Z", "M", "B"]


def test_an_empty_reply_at_the_top_gets_one_nudge(world):
    only = [world.claude("ONLY", HAIKU)]
    recovered = world.run(lambda request: "Here." if len(request.user_texts) == 2 else "", tiers=only)
    failed = world.run(lambda _: "", tiers=only)

    assert recovered.answer == "Here."
    assert (failed.status, failed.error.code, len(failed.calls)) == ("failed", "empty_reply", 2)


def test_a_model_that_keeps_calling_wrongly_at_the_top_is_made_to_answer(world):
    def script(request):
        return call("teleport") if request.tools_allowed else "I could not."

    report = world.run(script, tiers=[world.claude("ONLY", HAIKU)])

    assert (report.answer, len(report.calls)) == ("I could not.", 5)


def test_the_lock_lasts_the_session_and_refuses_a_lower_pin(world):
    client = world.client(until_elevated(""))
    client.submit("one", session="s").wait()

    assert tiers_and_reasons(client.submit("yes", session="s").wait()) == [("ADVANCED", "locked")]
    with pytest.raises(RefusedError, match="pinned to STANDARD, below ADVANCED"):
        client.submit("three", session="s", tier="STANDARD")
    assert tiers_and_reasons(client.submit("four").wait())[0] == LOW


def test_a_pin_that_an_earlier_queued_run_overtakes_fails_and_does_not_go_down(world):
    jobs = [{"task": "one", "session": "s"}, {"task": "two", "session": "s", "tier": "STANDARD"}]
    report = world.client(until_elevated("")).submit_many(jobs)[1].wait()

    assert (report.status, report.calls) == ("failed", [])
    assert "below ADVANCED" in report.error.message


def test_the_database_itself_guards_the_lock_the_mark_and_the_thread(world):
    tiers = [world.openai("STANDARD"), world.openai("ADVANCED", "big")]
    report = world.client(tiers=tiers).submit("Do it.", tier="ADVANCED", local_only=True).wait()

    for statement in (
        "UPDATE locks SET tier = 0 WHERE session_id = %s",
        "UPDATE sessions SET local_only = false WHERE id = %s",
        "UPDATE messages SET body = '' WHERE thread_id = (SELECT thread_id FROM sessions WHERE id = %s)",
    ):
        with pytest.raises(psycopg.errors.CheckViolation):
            world.sql(statement, report.session)


def test_the_affinity_is_stored(world):
    report = world.run(task="word " * 2000)

    [thread] = world.sql(
        "SELECT *, affinity_until - now() AS remaining FROM threads WHERE id = %s", report.threads[0].id
    )
    assert (thread.affinity_model, thread.affinity_tokens) == (HAIKU, world.sim.requests[0].usage.prompt)
    assert 270 < thread.remaining.total_seconds() <= 300


@pytest.mark.parametrize(("scope", "supervisor_ends_on"), [("agent", "STANDARD"), ("session", "ADVANCED")])
def test_lock_scope(world, scope, supervisor_ends_on):
    script = team(in_turn(delegate("coder"), delegate("reviewer", "coder"), "Done."), until_elevated(""))
    report = world.run(script, solo=False, lock_scope=scope)

    assert [each.tier for each in report.calls if each.agent == "coder"] == [
        "STANDARD",
        "ADVANCED",
        "ADVANCED",
    ]
    assert report.calls[-1].tier == supervisor_ends_on


def test_a_pinned_run_never_elevates(world):
    report = world.client(in_turn(call("teleport"), "Done.")).submit("Do it.", tier="STANDARD").wait()

    assert tiers_and_reasons(report) == [("STANDARD", "pinned")] * 2


def test_an_agents_minimum(world):
    client = world.client(
        team(in_turn(delegate("analyst"), "Done."), lambda _: "ok"),
        solo=False,
        agents={"analyst": {"min_tier": "advanced"}},
    )

    assert tiers_and_reasons(client.submit("Do it.").wait()) == [
        LOW,
        ("ADVANCED", "minimum tier of analyst"),
        LOW,
    ]
    with pytest.raises(RefusedError, match="the analyst needs"):
        client.submit("Do it.", tier="STANDARD")


def test_a_tools_minimum_tier_makes_the_call_and_reads_the_result(world):
    client = world.client(
        in_turn(call("trade", journal=str(world.journal)), "Done."), tools=["tests.guarded_tools"]
    )

    pinned = client.submit("Do it.", tier="STANDARD").wait()
    assert (pinned.threads[0].tool_calls[0].problem, world.effects()) == ("stopped", [])

    report = client.submit("Do it.").wait()
    assert tiers_and_reasons(report) == [LOW, ("ADVANCED", "minimum tier of trade"), ("ADVANCED", "locked")]
    assert len(world.effects()) == 1


long_result = in_turn(Reply(calls=[Call("haystack", {"lines": 150 + n}) for n in range(7)]), "Done.")


def test_a_known_window_is_checked_before_the_call(world):
    world.sim.models["gemma"] = Model(context_tokens=6000, overflow="ollama")
    report = world.run(
        long_result, tiers=[world.openai("STANDARD", context_tokens=6000), world.claude("ADVANCED", SONNET)]
    )

    assert tiers_and_reasons(report) == [LOW, ("ADVANCED", "context does not fit")]
    assert not any(request.truncated for request in world.sim.requests)


def test_ollamas_window_is_found_out_before_it_can_drop_the_users_message(world):
    world.sim.models["gemma"] = Model(context_tokens=4096, overflow="ollama")
    report = world.run(long_result, tiers=[world.openai("STANDARD"), world.claude("ADVANCED", SONNET)])

    assert tiers_and_reasons(report)[-1] == ("ADVANCED", "context does not fit")
    assert [(each.model, each.truncated) for each in world.sim.requests] == [
        ("gemma", False),
        (SONNET, False),
    ]


@pytest.mark.parametrize("server", ["vllm", "llamacpp"])
def test_a_server_that_reports_overflow_elevates(world, server):
    world.sim.models["gemma"] = Model(context_tokens=4000, overflow=server)
    report = world.run(
        long_result, tiers=[world.openai("STANDARD", max_output_tokens=500), world.claude("ADVANCED", SONNET)]
    )

    assert (report.answer, tiers_and_reasons(report)[-1]) == ("Done.", ("ADVANCED", "context does not fit"))
    assert len(world.sim.rejections) == 1
    world.sim.rejections.clear()


def test_a_thread_that_fits_no_tier_fails_with_the_fix(world):
    client = world.client(long_result, tiers=[world.openai("ONLY", context_tokens=6000)])

    assert "Start a new session" in client.submit("Do it.").wait().error.message
    with pytest.raises(RefusedError, match="fits no tier"):
        client.submit("word " * 6000)


def mixed_ladder(world):
    return [world.openai("STANDARD"), world.claude("ADVANCED", SONNET)]


def test_local_only_sticks_to_the_session_and_flags_the_wish_to_go_higher(world):
    client = world.client(in_turn(call("teleport"), "Done."), tiers=mixed_ladder(world))
    reports = [
        client.submit("one", session="s", local_only=True).wait(),
        client.submit("two", session="s").wait(),
    ]

    assert [(each.status, each.local_only, each.wanted_higher) for each in reports] == [
        ("succeeded", True, True)
    ] * 2
    assert {request.wire for request in world.sim.requests} == {"openai"}
    with pytest.raises(RefusedError, match="ADVANCED is not local"):
        client.submit("three", session="s", tier="ADVANCED")


def test_a_local_only_tenant_skips_hosted_tiers_in_the_middle_of_the_ladder(world):
    tiers = [*mixed_ladder(world), world.openai("BIG", "big")]
    report = world.run(
        lambda request: "Done." if request.model == "big" else "",
        tiers=tiers,
        tenants={world.tenant: {"local_only": True}},
    )

    assert ([each.tier for each in report.calls], report.wanted_higher) == (["STANDARD", "BIG"], False)


def test_local_only_is_refused_where_it_cannot_be_kept(world):
    with pytest.raises(RefusedError, match="no tier is marked"):
        world.client().submit("Do it.", local_only=True)

    client = world.client(tiers=mixed_ladder(world))
    client.submit("one", session="s", tier="ADVANCED").wait()
    with pytest.raises(RefusedError, match="already reached ADVANCED"):
        client.submit("two", session="s", local_only=True)
    assert not client.submit("three", session="s").wait().local_only


def test_a_local_only_tool_keeps_the_whole_team_local(world):
    def supervisor(request):
        return [delegate("researcher"), Reply(calls=[Call("delegate", "{")]), "Done."][request.rounds]

    def specialist(request):
        return request.last_results[0].text if request.rounds else call("payroll")

    report = world.run(team(supervisor, specialist), solo=False, tiers=mixed_ladder(world))

    assert world.sim.requests[-1].results[0].text == "SALARY-9917"
    assert (report.local_only, report.wanted_higher) == (True, True)
    assert {request.wire for request in world.sim.requests} == {"openai"}


def test_a_local_only_tool_does_not_run_under_a_supervisor_that_is_already_hosted(world):
    def script(request):
        if is_supervisor(request):
            return in_turn(delegate("researcher"), "Done.")(request) if request.model == SONNET else ""
        return request.last_results[0].text if request.rounds else call("payroll")

    report = world.run(script, solo=False, tiers=mixed_ladder(world))

    assert report.answer == "Done."
    assert "Not run" in world.sim.requests[-1].results[0].text
    assert not any("SALARY" in str(request.body) for request in world.sim.requests)


def test_a_specialist_that_is_stranded_on_a_hosted_tier_is_reported_to_the_supervisor(world):
    def specialist(request):
        if "programmer" in request.system:
            return until_elevated("")(request)
        return "Paid." if request.rounds else call("payroll")

    supervisor = in_turn(delegate("coder"), delegate("researcher"), delegate("reviewer", "coder"), "Done.")
    report = world.run(team(supervisor, specialist), solo=False, tiers=mixed_ladder(world))

    assert (report.answer, report.wanted_higher) == ("Done.", True)
    assert "has already reached ADVANCED" in world.sim.requests[-1].last_results[1].text


@pytest.mark.parametrize("marked", ["tool", "tenant"])
def test_the_workers_marks_hold_when_the_client_lacks_them(own_world, marked):
    world = own_world
    if marked == "tenant":
        world.deployment.settings["tenants"] = {world.tenant: {"local_only": True}}
    world.deployment.start("worker", "tools")
    (world.folder / "unmarked.py").write_text("from uptier import tool\n@tool\ndef payroll() -> str: ...")
    first = call("payroll") if marked == "tool" else call("now")

    report = world.run(
        in_turn(first, call("teleport"), "Done."), tiers=mixed_ladder(world), tools=["unmarked"]
    )

    assert (report.local_only, {request.wire for request in world.sim.requests}) == (True, {"openai"})
