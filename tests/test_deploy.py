"""What can be known of deploy/ without a Docker engine."""

import subprocess

import yaml

from tests.deployment import COMMANDS, ROOT, Deployment
from tests.harness import World, call, in_turn
from uptier import Client
from uptier.broker import QUEUES
from uptier.config import load_config
from uptier_workers.stack.programs import server_programs
from uptier_workers.stack.workers import WORKERS

SERVICES = yaml.safe_load((ROOT / "deploy" / "compose.yaml").read_text())["services"]


def test_compose_the_procfile_and_the_local_stack_run_the_same_commands():
    composed = {name: each["command"] for name, each in SERVICES.items() if each["image"] == "uptier"}
    assert composed == {**COMMANDS, "migrate": "migrate"}
    assert {"web": "web", **{name: " ".join(words) for name, words in WORKERS.items()}} == COMMANDS
    queues = [words[-1].split(",") for words in WORKERS.values() if words[0] == "worker"]
    assert sorted(queue for each in queues for queue in each) == sorted(QUEUES)


def test_the_example_config_is_whole_and_only_the_web_is_published():
    config = load_config(ROOT / "deploy" / "project" / "uptier.toml", SERVICES["web"]["environment"])
    Client(config).check_config()
    assert config.addresses and config.memory.qdrant_url
    published = {name: each["ports"] for name, each in SERVICES.items() if "ports" in each}
    assert published == {"web": [f"127.0.0.1:{config.web.port}:{config.web.port}"]}


def test_unfinished_runs_go_on_from_a_dump_with_an_empty_broker(own_world, servers, simulator, tmp_path):
    world = own_world
    client = world.client(in_turn(call("send", journal=str(world.journal)), "Done."))
    run = client.submit("Pay.")
    programs, dump = server_programs(), tmp_path / "uptier.dump"
    subprocess.run([programs / "pg_dump", "-Fc", "-f", dump, world.deployment.database_url], check=True)

    with (
        Deployment(servers, tmp_path / "restored") as restored,
        World(restored, simulator, tmp_path) as later,
    ):
        restored.sql("DROP SCHEMA uptier CASCADE")
        subprocess.run([programs / "pg_restore", "-1", "-d", restored.database_url, dump], check=True)
        restored.start()
        later.tenant = world.tenant
        again = later.client().run(run.id)
        assert (again.wait(90).answer, len(world.effects())) == ("Done.", 1)
