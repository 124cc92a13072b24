"""MCP servers as sources of tools: real ones, on stdio and HTTP, through real workers."""

import asyncio
import json
import re
import socket
import subprocess
import sys

import psutil
import pytest

from tests.deployment import ROOT, Deployment, eventually
from tests.harness import World, call, delegate, in_turn, is_supervisor, team
from tests.mcp_servers import bare
from tests.simulator import Call, Reply
from uptier import Client
from uptier.errors import ConfigError, UnreachableError
from uptier.ladder import build_ladder
from uptier.project import project_of, what_differs
from uptier.teams import build_snapshot
from uptier.tools.definition import ToolContext, ToolInterruptedError
from uptier.tools.mcp.names import parameter_name, tool_name
from uptier.tools.processes import ToolProcess
from uptier.tools.registry import load_tools
from uptier_schemas.config import Config
from uptier_schemas.messages import ToolCall
from uptier_schemas.snapshot import ToolSpec

TOKEN = 'hunter2-"token"'
BARE = {"command": sys.executable, "args": ["-S", bare.__file__], "env": ["BARE_TOKEN"]}
LIBRARY = {"command": sys.executable, "args": [str(ROOT / "tests/mcp_servers/library.py")]}
FREE = {"needs_approval": False}
TIER = {"name": "ONLY", "provider": "anthropic", "model": "claude-haiku-5-5"}


@pytest.fixture(scope="module", autouse=True)
def variables():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("BARE_TOKEN", TOKEN)
        patch.setenv("BARE_DESK", "seoul")
        yield


@pytest.fixture(scope="module")
def web():
    server = bare.HttpServer(TOKEN)
    yield server
    server.stop()


@pytest.fixture(scope="module")
def mcp(web):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        command = [sys.executable, *LIBRARY["args"], str(listener.fileno())]
        with subprocess.Popen(command, pass_fds=[listener.fileno()]) as library:
            yield {
                "pipe": BARE | FREE | {"tools": {"look": {"read_only": True}}},
                "web": {"url": web.url, "token_env": "BARE_TOKEN", "headers_env": {"X-Desk": "BARE_DESK"}}
                | FREE,
                "asking": BARE,
                "library": LIBRARY | FREE,
                "remote": {"url": f"http://127.0.0.1:{listener.getsockname()[1]}/mcp"} | FREE,
            }
            library.kill()


@pytest.fixture(scope="module")
def deployment(servers, mcp, tmp_path_factory):
    with Deployment(servers, tmp_path_factory.mktemp("mcp")) as deployment:
        deployment.settings["mcp"] = mcp
        deployment.settings["workers"]["tool_processes"] = 1
        deployment.start()
        yield deployment
        assert "hunter2" not in deployment.logs()
        for table in deployment.sql("SELECT tablename FROM pg_tables WHERE schemaname = 'uptier'"):
            assert "hunter2" not in str(deployment.sql(f"SELECT * FROM {table.tablename}"))


@pytest.fixture
def world(deployment, simulator, tmp_path):
    with World(deployment, simulator, tmp_path) as world:
        yield world


@pytest.fixture(scope="module")
def process(mcp):
    missing = {"command": "no-such-program"}
    silent = {"command": "sleep", "args": ["100"], "connect_seconds": 0.2}
    process = ToolProcess(Config(mcp=mcp | {"missing": missing, "silent": silent}))
    yield process
    process.kill()


@pytest.fixture(scope="module")
def toolbox():
    """With one list of tools under each of several policies."""
    rules = {"look": {"needs_approval": True}, "act": {"idempotent": True, "min_tier": "only"} | FREE}
    servers = {
        "plain": BARE,
        "trusted": BARE | {"trust_hints": True},
        "ruled": BARE | {"trust_hints": True, "local_only": True, "timeout_seconds": 5, "tools": rules},
    }
    config = Config(mcp=servers, tools=["tests.sample_tools"], tiers=[TIER])
    toolbox = load_tools(config)
    toolbox.catalog.fetch(servers)
    return config, toolbox


def tools_of(toolbox, *entries):
    config, tools = toolbox
    config = Config(**config.model_dump() | {"agents": {"coder": {"tools": entries}}})
    return build_snapshot(config, "default", build_ladder(config), tools).agents["coder"].tools


def ask(process, name, seconds=30, **arguments):
    request = ToolCall(id="1", name=name, arguments=arguments)
    return process.call(request, ToolContext("the-key", "run", "tenant", None), (), seconds, lambda: False)


def is_gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def calls_in(journal):
    return [json.loads(line) for line in journal.read_text().splitlines()]


def test_a_team_with_100_tools_on_both_transports_shows_each_specialist_only_its_own(world, mcp):
    shares = {
        "tax": (["pipe.tax_*"], "pipe__tax_24"),
        "law": (["web.law_*"], "web__law_3"),
        "fx": (["pipe.fx_*", "!pipe.fx_0"], "pipe__fx_1"),
        "markets": (["web.fx_*", "web.act"], "web__fx_1"),
    }
    agents = {name: {"prompt": name, "tools": tools} for name, (tools, _) in shares.items()}
    script = team(
        in_turn(delegate(*agents), "All done."),
        lambda request: request.results[0].text if request.results else call(shares[request.system][1]),
    )

    report = world.run(script, mcp=mcp, agents=agents, teams={"default": {"agents": list(agents)}})

    seen = {each.system: set(each.tools) - {"read_result"} for each in world.sim.requests}
    assert {name: seen[name] for name in agents} == {
        "tax": {f"pipe__tax_{n}" for n in range(25)},
        "law": {f"web__law_{n}" for n in range(25)},
        "fx": {f"pipe__fx_{n}" for n in range(1, 25)},
        "markets": {"web__act", *(f"web__fx_{n}" for n in range(25))},
    }
    first, last = filter(is_supervisor, world.sim.requests)
    assert len(json.dumps(first.body["tools"])) < 1500 and "and 13 more" in json.dumps(first.body)
    assert [json.loads(each.text)["tool"] for each in last.results] == ["tax_24", "law_3", "fx_1", "fx_1"]
    assert report.answer == "All done."
    world.assert_sound(report)


def test_a_call_waits_for_approval_and_then_for_a_person_if_its_outcome_is_unknown(world, mcp):
    risky = call("asking__act", journal=str(world.journal), then="hang up")
    client = world.client(in_turn(risky, "Done."), mcp=mcp, agents={"researcher": {"tools": ["asking.act"]}})

    async def from_an_event_loop():
        return client.submit("Do it.")

    run = asyncio.run(from_an_event_loop())
    assert ([each.reason for each in run.wait(60).waiting_for], world.effects()) == (["approval"], [])
    run.approve()
    assert [each.reason for each in run.wait(60).waiting_for] == ["outcome_unknown"]
    assert (len(world.effects()), len(world.sim.requests)) == (1, 1)
    run.approve()
    assert [each.reason for each in run.wait(60).waiting_for] == ["outcome_unknown"]
    run.approve(result="Sent.")
    assert (run.wait(60).answer, world.sim.requests[-1].results[0].text) == ("Done.", "Sent.")
    first, second = world.effects()
    assert first["key"] == second["key"] and first["pid"] != second["pid"]


def test_only_a_new_session_of_a_team_that_names_a_server_needs_it(world):
    started = world.folder / "started"
    mcp = {"down": {"command": "touch", "args": [str(started)]}}
    teams = {"default": {"agents": ["researcher"]}, "needy": {"agents": ["coder"]}}
    world.client(teams=teams).submit("Do it.", team="needy", session="old").wait(60)
    client = world.client(mcp=mcp, teams=teams, agents={"coder": {"tools": ["down.*"]}})

    client.check_config()
    runs = [client.submit("Do it.", session="new"), client.submit("Go on.", team="needy", session="old")]
    assert ([run.wait(60).answer for run in runs], started.exists()) == (["Done."] * 2, False)
    with pytest.raises(UnreachableError, match="The MCP server 'down'"):
        client.submit("Do it.", team="needy", session="newer")
    assert (len(client.runs()), started.exists()) == (3, True)


def test_servers_built_on_the_package_work_on_both_transports(world, mcp):
    book = {"title": "토지", "year": 1969}
    calls = [Call("library__shelve", {"book": book}), Call("remote__cover"), Call("remote__shelve")]
    agents = {"researcher": {"tools": ["library.*", "remote.*"]}}

    world.run(in_turn(Reply(calls=calls), "Done."), mcp=mcp, agents=agents)

    shelved, cover, wrong = world.sim.requests[-1].results
    assert json.loads(shelved.text) == book
    assert cover.text == "The cover:\n[Not shown, as it is not text: image, image/png, 1,000 bytes]"
    assert wrong.is_error and "book" in wrong.text


@pytest.mark.parametrize("server", ["pipe", "web"])
def test_what_a_server_says_goes_back_to_the_model_without_secrets(process, server):
    name = f"{server}__act"

    assert ask(process, name, say=f"No {TOKEN}.", fail=True) == ("No [$BARE_TOKEN].", "failed")
    assert ask(process, name, code=-32602) == ("Refused for [$BARE_TOKEN].", "invalid")
    assert ask(process, name, code=-32603) == ("Refused for [$BARE_TOKEN].", "failed")
    assert json.loads(ask(process, name)[0])["token"] == "[$BARE_TOKEN]"
    assert ask(process, name, say="ab", times=1_000_000) == ("ab" * 1_000_000, None)
    assert ask(process, f"{server}__gone") == (
        f"Not run. The MCP server '{server}' cannot be used: it no longer has this tool.",
        "failed",
    )


def test_a_server_gets_its_own_names_back_and_only_the_variables_named(process, web):
    korean = json.loads(ask(process, tool_name("pipe", "조회"), **{parameter_name("고객"): "김"})[0])
    long = json.loads(ask(process, tool_name("web", bare.LONG_NAME))[0])

    assert (korean["tool"], korean["arguments"], korean["key"]) == ("조회", {"고객": "김"}, None)
    assert (long["tool"], web.headers_seen[-1]["x-desk"]) == (bare.LONG_NAME, "seoul")
    assert ask(process, "pipe__act", say="Cut HALF") == ("Cut \ufffd", None)


@pytest.mark.parametrize(
    ("server", "fault"),
    [
        ("pipe", {"then": "hang up"}),
        ("pipe", {"code": -32001}),
        ("web", {"then": "hang up"}),
        ("web", {"status": 504}),
        ("web", {"status": 202}),
    ],
)
def test_a_call_with_no_answer_is_neither_a_failure_nor_sent_again(process, tmp_path, server, fault):
    with pytest.raises(ToolInterruptedError, match="gave no result"):
        ask(process, f"{server}__act", journal=str(tmp_path / "journal"), **fault)

    assert len(calls_in(tmp_path / "journal")) == 1
    assert ask(process, f"{server}__act", say="Back.") == ("Back.", None)


def test_a_connection_is_reused_and_made_again_once_its_server_has_restarted(process, web, tmp_path):
    journal = tmp_path / "journal"
    for _ in range(2):
        ask(process, "pipe__act", journal=str(journal))
    psutil.Process(pid := calls_in(journal)[0]["pid"]).kill()
    eventually(lambda: not psutil.pid_exists(pid))
    ask(process, "web__act")
    web.sessions.clear()

    problems = [ask(process, f"{each}__act", journal=str(journal))[1] for each in ("pipe", "web", "web")]

    assert (problems, len(web.sessions)) == ([None] * 3, 1)
    assert [each["pid"] == pid for each in calls_in(journal)] == [True, True, False, False, False]


def test_a_server_that_cannot_be_reached_has_surely_not_run_the_call(process):
    before = psutil.Process().children(recursive=True)

    assert ask(process, "missing__act")[0].startswith("Not run. The MCP server 'missing' cannot be used")
    text, problem = ask(process, "silent__act", seconds=0.01)
    assert (text.startswith("Not run."), "within 0.2 s" in text, problem) == (True, True, "failed")
    assert all(is_gone(each.pid) for each in psutil.Process().children(recursive=True) if each not in before)
    assert ask(process, "now")[1] is None


def test_servers_that_go_down_or_hang_and_the_death_of_a_stdio_server_with_its_tool_process(tmp_path):
    web = bare.HttpServer(TOKEN)
    process = ToolProcess(Config(mcp={"pipe": BARE, "web": {"url": web.url, "token_env": "BARE_TOKEN"}}))
    ask(process, "web__act")
    web.stop()

    assert "Not run. The MCP server 'web' cannot be used: no connection" in ask(process, "web__act")[0]
    with pytest.raises(ToolInterruptedError) as caught:
        ask(process, "pipe__act", seconds=0.5, journal=str(tmp_path / "journal"), then="hang")
    assert caught.value.timed_out
    eventually(lambda: is_gone(calls_in(tmp_path / "journal")[0]["pid"]))


def test_the_workers_config_adds_its_cautions_to_an_older_sessions(process):
    lax = ToolSpec(name="asking__look", description="", parameters={}, read_only=True, repeatable=True)

    strict = process.stricter(lax)

    assert (strict.needs_approval, strict.read_only, strict.repeatable) == (True, False, False)
    assert process.stricter(agreed := lax.model_copy(update={"name": "pipe__look"})) == agreed


def test_hints_count_only_where_they_are_trusted_and_settings_come_first(toolbox):
    tools = tools_of(toolbox, *(f"{server}.{tool}" for server in toolbox[0].mcp for tool in ("look", "act")))

    assert {name: (it.needs_approval, it.read_only, it.repeatable) for name, it in tools.items()} == {
        "plain__look": (True, False, False),
        "plain__act": (True, False, False),
        "trusted__look": (False, True, True),
        "trusted__act": (True, False, False),
        "ruled__look": (True, True, True),
        "ruled__act": (False, False, True),
        "read_result": (False, True, True),
    }
    act = tools["ruled__act"]
    assert (act.local_only, act.timeout_seconds, act.min_tier) == (True, 5, "ONLY")
    assert tools["plain__look"].description == "Uses [$BARE_TOKEN]."


def test_patterns_choose_among_own_tools_and_a_star_never_reaches_a_server(toolbox):
    assert list(tools_of(toolbox, "*")) == [*toolbox[1].own_names, "read_result"]
    assert list(tools_of(toolbox, "!send", "send*", "now")) == [
        *(name for name in toolbox[1].own_names if name.startswith("send_")),
        "now",
        "read_result",
    ]
    assert len(tools_of(toolbox, "plain.*", "plain.act", "!plain.unfit")) == len(bare.TOOLS)


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ("plain.loook", "Did you mean 'plain.look'"),
        ("!plain.akt", "Did you mean 'plain.act'"),
        ("plian.look", "Unknown MCP server 'plian'. Did you mean 'plain'"),
        ("plain", r'"plain.\*" for all'),
        ("plain__act", '"plain.TOOL" for one'),
        ("plain.vat_*", "No tool of the MCP server 'plain' matches"),
        ("vat_*", "No tool of your modules matches"),
        ("plain.*", "plain.unfit cannot be offered to a model: .* 'other.json'.* \"!plain.unfit\""),
    ],
)
def test_a_wrong_entry_is_named(toolbox, entry, message):
    with pytest.raises(ConfigError, match=f"In agents.coder: .*{message}"):
        tools_of(toolbox, entry)


def test_every_server_that_cannot_be_listed_is_named_with_its_cause(web):
    (down := bare.HttpServer(TOKEN)).stop()
    crash = "import os, sys; sys.exit('Bad key ' + os.environ['BARE_TOKEN'])"
    faults = {
        "down": ({"url": f"{down.url}?key=hunter2"}, "no connection could be made"),
        "locked": ({"url": web.url}, r"\(HTTP 401\)"),
        "keyless": ({"url": web.url, "token_env": "BARE_UNSET"}, "the variable BARE_UNSET is not set"),
        "silent": ({"command": "sleep", "args": ["100"], "connect_seconds": 0.2}, "within 0.2 s"),
        "missing": ({"command": "no-such-program -y"}, "No such file .* go in args"),
        "crashing": (BARE | {"args": ["-S", "-c", crash]}, r"It last wrote: Bad key \[\$BARE_TOKEN\]"),
    }
    catalog = load_tools(Config(mcp={name: each for name, (each, _) in faults.items()})).catalog

    with pytest.raises(UnreachableError) as caught:
        catalog.fetch(faults)

    for name, (_, cause) in faults.items():
        assert re.search(f"The MCP server '{name}' cannot be used: [^']*{cause}", str(caught.value))
    assert "hunter2" not in str(caught.value)


def test_a_misspelt_tool_in_a_servers_settings_is_an_error():
    catalog = load_tools(Config(mcp={"pipe": BARE | {"tools": {"loook": {"local_only": True}}}})).catalog

    with pytest.raises(ConfigError, match=r"In mcp.pipe.tools: Unknown tool 'loook'. Did you mean 'look'"):
        catalog.fetch(["pipe"])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[mcp.a]", "either command or url"),
        ("[mcp.a]\nurl = 'http://me:hunter2@127.0.0.1/mcp'", "with no password in it"),
        ("[mcp.a]\nurl = 'http://127.0.0.1/mcp'\ntoken_env = 'ghp_hunter2'", "not its value"),
        ("[mcp.a]\ncommand = 'x'\nenv = ['KEY=hunter2']", "not its value"),
        ("[mcp.a]\ncommand = 'x'\nenv = { KEY = 'hunter2' }", "mcp.a.env: .*names"),
        ("[mcp.a]\ncommand = 'x'\ntoken_env = 'KEY'", "go with a url"),
        ("[mcp.a]\ncommand = 'x'\ntools.b.readonly = true", "Did you mean 'read_only'"),
        ("[mcp.a]\ncommand = 'x'\nmin_tier = 'B'\n[agents.coder]\ntools = ['a.*']", "mcp.a: Unknown tier"),
        ("[mcp.a__b]\ncommand = 'x'", "Rename mcp.a__b"),
    ],
)
def test_a_mistake_in_a_section_is_named(tmp_path, text, message):
    (tmp_path / "uptier.toml").write_text(text)

    with pytest.raises(ConfigError, match=message) as caught:
        Client(tmp_path / "uptier.toml").check_config()
    assert "hunter2" not in str(caught.value)


def test_a_session_on_the_local_stack_never_meets_another_server_under_the_same_name():
    def config(crm, files):
        return Config(mcp={"crm": {"url": f"http://127.0.0.1/{crm}"}, "files": {"command": files}})

    session = project_of(config("test?key=1", "a"), ["crm"])

    assert what_differs(session, project_of(config("test?key=2", "b"))) is None
    assert "The MCP server 'crm' is not" in what_differs(session, project_of(config("live", "a")))


def test_neither_a_client_nor_a_tool_process_imports_the_package_to_start():
    script = "import sys, uptier.client, uptier.tools.host; sys.exit('mcp' in sys.modules)"

    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
