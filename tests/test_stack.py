"""The local stack, with real servers and real workers."""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import httpx2
import kombu
import psutil
import psycopg
import pytest

from uptier import Client
from uptier.actors import login_name
from uptier.config import load_config
from uptier.errors import RefusedError, UnreachableError
from uptier_schemas.config import Config
from uptier_workers import stack
from uptier_workers.stack import Servers, postgres, service
from uptier_workers.stack.fingerprint import fingerprint
from uptier_workers.stack.keeper import MAX_LOG_BYTES, Launch, Process
from uptier_workers.stack.service import Service

KEY = "a-key-that-must-not-reach-the-disk"
SETTINGS = """
tools = ["desk_tools"]

[[tiers]]
name = "STANDARD"
provider = "openai"
model = "never-called"
base_url = "http://127.0.0.1:9/v1"
api_key_env = "DESK_KEY"
price = { input = 0, output = 0 }
"""
TOOLS = '''
from uptier.tools.definition import tool

@tool
def quote(symbol: str) -> float:
    """Latest price of a stock."""
    return 1.0
'''
STUBBORN = """
import signal, subprocess, time
signal.signal(signal.SIGTERM, signal.SIG_IGN)
subprocess.Popen(["sleep", "600"])
subprocess.Popen(["sleep", "600"], start_new_session=True)
time.sleep(600)
"""


@pytest.fixture(autouse=True)
def home(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> Iterator[Path]:
    for name in [name for name in os.environ if name.startswith("UPTIER_") and name != "UPTIER_CACHE"]:
        monkeypatch.delenv(name)
    folder = tmp_path / "내 집"
    monkeypatch.setenv("UPTIER_HOME", str(folder))
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("DESK_KEY", KEY)
    yield folder
    stack.down()


@pytest.fixture
def config(tmp_path: Path) -> Config:
    return project(tmp_path / "desk")


@pytest.fixture
def kept(home: Path) -> Iterator[Service]:
    each = Service(home, "program")
    yield each
    service.stop(each)


def project(folder: Path) -> Config:
    folder.mkdir()
    (folder / "desk_tools.py").write_text(TOOLS)
    (folder / "uptier.toml").write_text(SETTINGS)
    return load_config(folder / "uptier.toml")


def run_python(kept: Service, source: str) -> None:
    kept.start(Launch([sys.executable, "-c", source], cwd="/"), os.environ)


def eventually(condition: Callable[[], object], seconds: float = 15) -> None:
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def sql(database_url: str, statement: str) -> object:
    with psycopg.connect(database_url) as connection:
        cursor = connection.execute(statement)
        return cursor.fetchall()[0][0] if cursor.description else None


def pids() -> dict[str, int]:
    return {each.name: each.pid for each in stack.status().processes if each.pid}


def with_keepers_and_children(*programs: int) -> list[psutil.Process]:
    keepers = [psutil.Process(psutil.Process(pid).ppid()) for pid in programs]
    return keepers + [child for keeper in keepers for child in keeper.children(recursive=True)]


def living(processes: list[psutil.Process]) -> list[psutil.Process]:
    found = []
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            if process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                found.append(process)
    return found


def command(config: Config) -> subprocess.CompletedProcess[str]:
    """Capturing both pipes also proves that nothing which it started holds them open."""
    line = [sys.executable, "-X", "importtime", "-m", "uptier_workers.stack", "own-workers"]
    return subprocess.run(
        line, input=config.model_dump_json(), capture_output=True, text=True, timeout=100, check=False
    )


@pytest.mark.parametrize("name", ["a b 한", "긴 이름, " * 10])
def test_servers_are_private_and_survive_crashes(tmp_path: Path, name: str) -> None:
    tmp_path.chmod(0o700)
    servers = Servers(tmp_path / name)
    try:
        addresses = servers.start()
        url = addresses.database_url
        settings = [sql(url, f"SHOW {each}") for each in ("server_encoding", "fsync", "listen_addresses")]
        assert settings == ["UTF8", "on", ""]
        assert not psutil.Process(servers.pid("redis")).net_connections("inet")
        assert {each.stat().st_mode & 0o777 for each in (tmp_path, *servers.folder.iterdir())} == {0o700}

        sql(url, "CREATE TABLE kept AS SELECT '한글' AS word")
        servers.restart("postgres")
        servers.restart("redis")
        assert sql(url, "SELECT word FROM kept") == "한글"
        with kombu.Connection(addresses.broker_url) as broker:
            assert broker.default_channel.client.ping()

        before = servers.pid("postgres")
        assert servers.start() == addresses
        assert servers.pid("postgres") == before
    finally:
        servers.stop()


@pytest.mark.parametrize("has_proc", [True, False])
def test_removing_the_home_ends_its_servers_and_its_database(
    home: Path, has_proc: bool, monkeypatch: pytest.MonkeyPatch, request: pytest.FixtureRequest
) -> None:
    if not has_proc:
        if os.geteuid() != 0:
            pytest.skip("only root's database depends on /proc")
        elsewhere = Path(f"/tmp/uptier-test-{os.urandom(6).hex()}")
        request.addfinalizer(lambda: (stack.down(), shutil.rmtree(elsewhere)))
        monkeypatch.setattr(postgres, "_WORKING_FOLDER", elsewhere / "missing")
        monkeypatch.setattr(postgres, "_SYSTEM_DATA", elsewhere)
    sql(Servers(home).start().database_url, "CREATE TABLE old ()")
    old = with_keepers_and_children(*pids().values())
    shutil.rmtree(home)
    url = Servers(home).start().database_url
    eventually(lambda: not living(old))
    assert sql(url, "SELECT to_regclass('old')") is None


def test_reused_pids_are_never_signalled(home: Path) -> None:
    Servers(home).start()
    records = {file: json.loads(file.read_text()) for file in home.glob("run/*.json")}
    pid_file = home / "postgres" / "postmaster.pid"
    rest = pid_file.read_text().partition("\n")[2]
    stack.down()
    with subprocess.Popen(["sleep", "600"], start_new_session=True) as stranger:
        try:
            for file, record in records.items():
                record[0][0] = record[1][0] = stranger.pid
                file.write_text(json.dumps(record))
                file.with_name(file.name.partition(".")[0]).symlink_to(file)
            pid_file.write_text(f"{stranger.pid}\n{rest}")
            assert pids() == {}
            assert sql(Servers(home).start().database_url, "SELECT 1") == 1
            stack.down()
            assert stranger.poll() is None
        finally:
            stranger.kill()


def test_looking_starts_nothing(home: Path) -> None:
    assert not any(each.running for each in stack.status().processes)
    assert stack.addresses() is None
    stack.down()
    assert not home.exists()


def test_commands_share_one_stack_which_recovers_from_any_kill(config: Config, home: Path) -> None:
    with ThreadPoolExecutor() as pool:
        results = list(pool.map(lambda _: command(config), range(3)))
    addresses = stack.addresses()
    assert addresses
    assert [json.loads(each.stdout) for each in results] == [addresses.model_dump()] * 3
    first = pids()
    assert list(first) == ["postgres", "redis", "worker", "tools", "memory", "beat", "web"]
    assert stack.status().config == config.path
    assert all(os.getsid(pid) != os.getsid(0) for pid in first.values())
    assert not any(KEY.encode() in file.read_bytes() for file in home.glob("[rl]*/*") if file.is_file())

    imported = {line.split()[-1] for line in command(config).stderr.splitlines()}
    assert not imported & {"celery", "huggingface_hub", "psycopg", "rattler", "rich", "sqlalchemy"}
    stack.ensure(config, "own-workers")
    assert pids() == first

    os.kill(first["beat"], signal.SIGKILL)
    eventually(lambda: pids().get("beat") not in (None, first["beat"]), seconds=3)

    everything = with_keepers_and_children(*pids().values())
    for process in everything:
        with suppress(psutil.NoSuchProcess):
            process.kill()
    eventually(lambda: not living(everything))
    assert stack.ensure(config, "own-workers") == addresses
    assert list(pids()) == list(first)

    everything = with_keepers_and_children(*pids().values())
    stack.down()
    assert not living(everything)
    assert pids() == {}


def test_another_config_takes_over_only_when_no_run_is_unfinished(
    config: Config, tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    stack.ensure(config, "own-workers")
    first = pids()
    other = project(tmp_path / "other")
    with monkeypatch.context() as busy:
        busy.setattr("uptier.store.runs.count_unfinished", lambda _: 2)
        with pytest.raises(RefusedError, match=r"desk/uptier\.toml and has 2 unfinished runs"):
            stack.ensure(other, "own-workers")
        stack.ensure(other, "any-workers")
        busy.delenv("DESK_KEY")
        with pytest.raises(RefusedError, match="Set DESK_KEY again"):
            stack.ensure(config, "own-workers")
    assert pids() == first

    stack.ensure(other, "own-workers")
    eventually(lambda: list(pids()) == list(first))
    assert [name for name, pid in pids().items() if pid == first[name]] == ["postgres", "redis"]
    assert psutil.Process(pids()["tools"]).cwd() == str(other.folder)


def test_up_serves_the_web_on_a_port_that_it_keeps_and_prints_a_link(
    config: Config, home: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    def uptier(*arguments: str) -> str:
        line = [sys.executable, "-m", "uptier_workers", *arguments]
        return subprocess.run(line, cwd=config.folder, capture_output=True, text=True, check=True).stdout

    with socket.create_server(("127.0.0.1", 0)) as taken:
        wanted = taken.getsockname()[1]
        monkeypatch.setenv("UPTIER_WEB__PORT", str(wanted))
        monkeypatch.setenv("UPTIER_WEB__HOST", "0.0.0.0")
        link = uptier("up", "--detach").split()[-1]
    url, token = link.split("/signin?token=")
    assert httpx2.get(f"{url}/readyz", trust_env=False).status_code == 200
    assert json.loads(uptier("status", "--json"))["web_url"] == url
    [listening] = [
        each.laddr for each in psutil.Process(pids()["web"]).net_connections() if each.status == "LISTEN"
    ]
    assert url == f"http://127.0.0.1:{listening.port}" and listening.ip == "127.0.0.1"
    assert listening.port != wanted

    another = uptier("keys", "link", "--tenant", "acme", "--user", "kim").strip()
    with Client(config, start_stack=stack.ensure) as client:
        keys = [client.keys.sign_in(each.removeprefix(f"{url}/signin?token=")) for each in (link, another)]
    assert [(key.tenant, key.role, key.name) for key in keys] == [
        ("default", "service", login_name()),
        ("acme", "user", "kim"),
    ]
    assert not any(token.encode() in file.read_bytes() for file in home.glob("[rl]*/*") if file.is_file())

    os.kill(first := pids()["web"], signal.SIGKILL)
    eventually(lambda: pids().get("web") not in (None, first))
    assert stack.status().web_url == url


def test_a_search_starts_the_memory_worker_alone_and_needs_no_key(
    config: Config, monkeypatch: pytest.MonkeyPatch
) -> None:
    with monkeypatch.context() as keyless:
        keyless.delenv("DESK_KEY")
        stack.ensure(config, "memory-worker")
    first = pids()
    assert list(first) == ["postgres", "redis", "memory"]
    stack.ensure(config, "memory-worker")
    assert pids() == first

    memory = config.memory.model_copy(update={"embedder": "another"})
    stack.ensure(config.model_copy(update={"memory": memory}), "memory-worker")
    assert pids()["memory"] != first["memory"]


def test_the_fingerprint_follows_settings_keys_and_tools(
    config: Config, monkeypatch: pytest.MonkeyPatch
) -> None:
    seen = [fingerprint(config)]
    monkeypatch.setenv("UNRELATED", "1")
    assert fingerprint(config) == seen[0]
    monkeypatch.setenv("DESK_KEY", "rotated")
    seen.append(fingerprint(config))
    os.utime(config.folder / "desk_tools.py", (1, 1))
    seen.append(fingerprint(config))
    seen.append(fingerprint(config.model_copy(update={"tenant": "another"})))
    assert len(set(seen)) == 4
    assert "desk_tools" not in sys.modules


def test_the_module_reports_an_error_as_json(config: Config, home: Path) -> None:
    home.write_text("a file where the home should be")
    result = command(config)
    problem = json.loads(result.stdout)
    assert (result.returncode, problem["code"]) == (1, "config")
    assert "UPTIER_HOME" in problem["message"]


def test_a_program_that_cannot_start_is_quoted(kept: Service) -> None:
    run_python(kept, "import a_missing_module")
    with pytest.raises(UnreachableError, match="No module named 'a_missing_module'"):
        service.wait_until(lambda: False, kept)


def test_a_full_log_is_set_aside(kept: Service) -> None:
    run_python(kept, f"import time; print('x' * {MAX_LOG_BYTES}, flush=True); time.sleep(600)")
    eventually(lambda: Path(f"{kept.log_file}.1").exists() and kept.log_file.stat().st_size == 0)


@pytest.mark.parametrize("keeper_killed", [False, True])
def test_a_retired_program_drains_until_it_is_stopped(
    kept: Service, keeper_killed: bool, monkeypatch: pytest.MonkeyPatch
) -> None:
    monkeypatch.setattr(service, "STOP_SECONDS", 0.5)
    run_python(kept, STUBBORN)
    eventually(lambda: (pid := kept.pid()) and len(psutil.Process(pid).children()) == 2)
    record = kept.record()
    assert record
    everything = with_keepers_and_children(record.program.pid)
    if keeper_killed:
        crash(record.keeper)
    kept.retire()
    assert (kept.pid(), kept.draining()) == (None, [record.program.pid])
    service.stop(kept)
    assert not living(everything)


def test_orphans_are_found_after_their_parents_were_killed(kept: Service) -> None:
    run_python(kept, "import subprocess; subprocess.run(['sleep', '600'])")
    eventually(lambda: (pid := kept.pid()) and psutil.Process(pid).children())
    record = kept.record()
    assert record
    orphans = psutil.Process(record.program.pid).children()
    crash(record.keeper)
    crash(record.program)
    assert living(orphans)
    kept.retire()
    assert not living(orphans)


def crash(process: Process) -> None:
    process.send(signal.SIGKILL)
    eventually(lambda: not process.alive)
