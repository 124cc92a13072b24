"""The `uptier` command, run as a user runs it."""

import json
import os
import pty
import re
import signal
import socket
import sqlite3
import subprocess
import sys
import threading

import pytest

from tests.deployment import ROOT, eventually, write_toml
from tests.harness import HAIKU, call, delegate, in_turn, team
from tests.simulator import Fault, Reply
from uptier import Client
from uptier.config import load_config
from uptier_workers import stack


def test_run_prints_the_answer_and_draws_the_tree_on_stderr(world):
    world.sim.script = team(
        in_turn(delegate("analyst"), "답은 [bold]42[/]\x1b[2J"),
        in_turn(call("calculate", expression="6 * 7"), "42"),
    )
    world.configure(solo=False)

    done = world.cli("run", "What is it?")

    assert (done.returncode, done.stdout) == (0, "답은 [bold]42[/]\ufffd[2J\n")
    for expected in (
        "supervisor",
        "analyst part 0",
        f"STANDARD {HAIKU} (lowest tier)",
        "calculate 6 * 7 → 42",
        "$0.000",
    ):
        assert expected in done.stderr


def test_json_has_the_documented_names_in_every_reporting_command(world):
    world.configure()

    submitted = json.loads(world.cli("submit", "Do it.", "--key", "k", "--user", "kim").stdout)
    report = json.loads(world.cli("wait", submitted["id"], "--json").stdout)

    assert {name: report[name] for name in ("status", "task", "answer", "user")} == {
        "status": "succeeded",
        "task": "Do it.",
        "answer": "Done.",
        "user": "kim",
    }
    assert {name: report["calls"][0][name] for name in ("agent", "tier", "model", "reason")} == {
        "agent": "researcher",
        "tier": "STANDARD",
        "model": HAIKU,
        "reason": "lowest tier",
    }
    assert (
        report["cost_usd"]
        == float(world.sim.bill())
        == json.loads(world.cli("costs", "--json").stdout)["cost_usd"]
    )
    assert json.loads(world.cli("show", report["id"], "--json").stdout) == report
    assert [each["id"] for each in json.loads(world.cli("runs", "--json").stdout)] == [report["id"]]
    assert json.loads(world.cli("status", "--json").stdout)["healthy"]
    assert HAIKU in world.cli("costs").stdout and report["id"] in world.cli("runs").stdout


def test_exit_codes_and_next_steps(world):
    world.sim.script = lambda _: Fault(404)
    world.configure()

    waiting = world.cli("run", "Do it.", "--budget", "0", "--json")
    run_id = json.loads(waiting.stdout)["id"]
    assert waiting.returncode == 3 and f"uptier retry {run_id} --budget" in waiting.stderr

    assert world.cli("retry", run_id, "--budget", "1").returncode == 0
    failed = world.cli("wait", run_id)
    assert (failed.returncode, failed.stdout) == (1, "") and "Check the tier's model" in failed.stderr

    refused = world.cli("cancel", run_id)
    assert (refused.returncode, refused.stderr) == (1, f"Error: Run {run_id} has already failed.\n")


def test_approve_and_reject(world):
    late = [
        call("send_in_a_hurry", journal=str(world.journal), label=label, gate=str(world.folder / "never"))
        for label in "ab"
    ]
    run = world.client(in_turn(*late, "Done.")).submit("Do it.")

    run.wait()
    assert f"uptier approve {run.id}" in world.cli("show", run.id).stdout
    assert world.cli("approve", run.id, "--result", "It went.").returncode == 0
    assert world.cli("reject", run.id, run.wait().waiting_for[0].id, "--reason", "No.").returncode == 0

    assert run.wait().answer == "Done."
    assert [result.is_error for result in world.sim.requests[-1].results] == [False, True]


def test_the_live_tree_shows_on_a_terminal_and_ctrl_c_leaves_the_run_going(world):
    release = threading.Event()
    client = world.client(lambda _: Reply("Done.", until=release))
    screen, terminal = pty.openpty()
    environment = {**world.deployment.environment, "TERM": "xterm"}
    with subprocess.Popen(
        world.command("run", "Do it."), cwd=world.folder, env=environment, stderr=terminal
    ) as process:
        shown = b""
        while HAIKU.encode() not in shown:
            shown += os.read(screen, 65536)
        process.send_signal(signal.SIGINT)
        while b"stops it" not in shown:
            shown += os.read(screen, 65536)
    os.close(screen)
    os.close(terminal)

    [summary] = client.runs()
    assert process.returncode == 130 and f"uptier wait {summary.id}".encode() in shown
    release.set()
    assert client.run(summary.id).wait().answer == "Done."


def test_thousands_from_a_file_and_the_same_file_again(own_world):
    world = own_world
    world.configure()
    jobs = world.folder / "jobs.jsonl"
    jobs.write_text("".join(json.dumps({"task": f"작업 {number}"}) + "\n" for number in range(3000)))

    first, again = (world.cli("submit", "--from", jobs, "--key", "batch").stdout.split() for _ in range(2))

    assert first == again
    assert [row.id for row in world.sql("SELECT id FROM runs ORDER BY number")] == first
    assert world.client().health().runs == {"queued": 3000 - 256, "running": 256, "waiting": 0}


@pytest.mark.parametrize(
    ("variable", "message"),
    [("UPTIER_DATABASE_URL", "Cannot reach Postgres"), ("UPTIER_BROKER_URL", "Cannot reach the broker")],
)
@pytest.mark.parametrize("command", [["submit", "Do it."], ["worker"]])
def test_an_unreachable_server_gets_one_clear_message(world, variable, message, command):
    client = world.client()
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        scheme = "postgresql" if "DATABASE" in variable else "redis"
        environment = {
            **world.deployment.environment,
            variable: f"{scheme}://me:hunter2@127.0.0.1:{closed.getsockname()[1]}/0",
        }
        done = subprocess.run(
            world.command(*command), cwd=world.folder, env=environment, capture_output=True, text=True
        )

    assert (done.returncode, done.stderr.count("\n"), client.runs()) == (1, 1, [])
    assert message in done.stderr and "hunter2" not in done.stderr


def test_logs_carry_ids_and_no_prompts_or_keys(world):
    script = in_turn(call("echo", text="TOP-SECRET"), Fault(400, message="You sent TOP-SECRET"))
    report = world.run(script, task="TOP-SECRET")

    logs = eventually(
        lambda: '"outcome":"Fail"' in (text := world.deployment.logs()).partition(report.id)[2] and text
    )
    lines = [json.loads(line) for line in logs.splitlines() if report.id in line]
    assert {line["kind"] for line in lines} == {"route", "decide", "execute"}
    assert all(line["step"].startswith(report.threads[0].id) for line in lines)
    assert "TOP-SECRET" not in logs and os.environ["GOOD_KEY"] not in logs


def test_init_writes_a_config_whose_examples_are_valid_and_never_overwrites(world):
    file = world.folder / "uptier.toml"
    assert world.cli("init").returncode == 0
    file.write_text(re.sub(r"(?m)^# (?=\[|\w+ = )", "", file.read_text()))

    assert [tier.name for tier in load_config(file).tiers] == ["STANDARD", "ADVANCED"]
    assert "File exists" in world.cli("init").stderr


def test_a_wheel_runs_from_any_folder_on_a_stack_that_it_starts_itself(simulator, tmp_path):
    site, project = tmp_path / "site", tmp_path / "my 프로젝트"
    install = [
        "install",
        "--quiet",
        "--no-deps",
        "--no-build-isolation",
        "--no-index",
        "--target",
        site,
        ROOT,
    ]
    subprocess.run([sys.executable, "-m", "pip", *install], check=True)
    project.mkdir()
    tier = {
        "name": "ONLY",
        "provider": "openai",
        "model": "m",
        "base_url": f"{simulator.url}/v1",
        "local": True,
    }
    write_toml(project / "uptier.toml", {"tools": ["shared"], "tiers": [tier]})
    (project / "shared.py").write_text(
        "import uptier\n@uptier.tool\ndef where() -> str:\n    return uptier.__file__\n"
    )
    simulator.script = team(
        lambda request: request.last_results[0].text if request.rounds else delegate("researcher"),
        lambda request: request.last_results[0].text if request.rounds else call("where"),
    )
    environment = {**os.environ, "PYTHONPATH": str(site), "UPTIER_HOME": str(tmp_path / "home")}

    def run(*command):
        return subprocess.run(
            command, cwd=project, env=environment, capture_output=True, text=True, timeout=120
        )

    try:
        from_python = run(
            sys.executable, "-c", "from uptier import Client; print(Client().submit('Where?').wait().answer)"
        )
        run(site / "bin" / "uptier", "down")
        run(site / "bin" / "uptier", "up", "--detach")
        assert run(site / "bin" / "uptier", "status").returncode == 0
        from_shell = run(site / "bin" / "uptier", "run", "Where?")
    finally:
        run(site / "bin" / "uptier", "down")

    assert from_python.stdout == from_shell.stdout == f"{site / 'uptier' / '__init__.py'}\n", (
        from_python.stderr
    )
    assert {path.name for path in site.iterdir() if path.suffix != ".dist-info"} == {
        "bin",
        "uptier",
        "uptier_schemas",
        "uptier_workers",
    }


def test_a_local_run_never_reads_a_database_that_took_the_place_of_its_own(simulator, tmp_path, monkeypatch):
    monkeypatch.setenv("UPTIER_HOME", str(tmp_path / "home"))
    for name in ("ours", "theirs"):
        sqlite3.connect(tmp_path / name).executescript(f"CREATE TABLE t AS SELECT '{name}' AS owner")
    tier = {
        "name": "ONLY",
        "provider": "openai",
        "model": "m",
        "base_url": f"{simulator.url}/v1",
        "local": True,
    }
    settings = {
        "tiers": [tier],
        "teams": {"default": {"agents": ["analyst"]}},
        "databases": {"db": "sqlite:///ours"},
    }
    config = write_toml(tmp_path / "uptier.toml", settings)
    simulator.script = lambda request: (
        request.last_results[0].text if request.last_results else call("query", sql="SELECT * FROM t")
    )
    ours = Client(config)
    try:
        assert "ours" in ours.submit("Whose?", session="s").wait().answer
        monkeypatch.setenv("UPTIER_DATABASES__DB", "sqlite:///theirs")
        assert Client(config).submit("Whose?", session="s").wait().error.code == "config_changed"

        assert stack.down()
        assert len(ours.runs()) == 2  # a client outlives its stack
    finally:
        stack.down()
