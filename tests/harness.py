"""One test's view of a deployment: its own tenant, config and scripted models."""

import json
import secrets
import subprocess
import sys
from contextlib import suppress

from tests.deployment import write_toml
from tests.simulator import Call, Reply
from uptier import Client
from uptier.errors import RefusedError
from uptier.store.packing import unpack

HAIKU, SONNET, OPUS = "claude-haiku-5-5", "claude-sonnet-5-6", "claude-opus-5-6"
_UNFINISHED = """SELECT id FROM runs WHERE tenant = %s AND finished_at IS NULL
    AND purpose IN ('work', 'eval', 'review') ORDER BY number DESC"""


def call(name, /, **arguments):
    return Reply(calls=[Call(name, arguments)])


def delegate(*agents):
    return Reply(
        calls=[Call("delegate", {"agent": agent, "brief": f"part {n}"}) for n, agent in enumerate(agents)]
    )


def in_turn(*replies):
    """A script that gives these replies, one for each round of a turn, and then repeats the last."""
    return lambda request: replies[min(request.rounds, len(replies) - 1)]


def is_supervisor(request):
    return request.tools == ["delegate"]


def team(supervisor, specialist):
    return lambda request: (supervisor if is_supervisor(request) else specialist)(request)


def runs_of_reviews(client):
    return [run for review in client.reviews.latest() for run in client.runs(review=review.id)]


def tiers_and_reasons(report):
    return [(each.tier, each.reason) for each in report.calls]


class World:
    def __init__(self, deployment, simulator, folder):
        self.deployment, self.sim, self.folder = deployment, simulator, folder
        self.tenant = f"tenant-{secrets.token_hex(4)}"
        self.journal = folder / "journal"
        self.sql = deployment.sql
        self._clients = []

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for client in self._clients:
            for (run_id,) in self.sql(_UNFINISHED, client.tenant):
                with suppress(RefusedError):  # it has just ended
                    client.run(run_id).cancel()
            client.close()
        logs = self.deployment.logs()
        assert [
            line for line in logs.splitlines() if "step crashed" in line or "raised unexpected" in line
        ] == []

    def claude(self, name, model, **more):
        return {
            "name": name,
            "provider": "anthropic",
            "model": model,
            "base_url": self.sim.url,
            "api_key_env": "GOOD_KEY",
            **more,
        }

    def bedrock(self, name, model, **more):
        model = f"global.anthropic.{model}"
        return {
            "name": name,
            "provider": "bedrock",
            "model": model,
            "base_url": self.sim.url,
            "region": "us-east-1",
            **more,
        }

    def openai(self, name, model="gemma", **more):
        return {
            "name": name,
            "provider": "openai",
            "model": model,
            "base_url": f"{self.sim.url}/v1",
            "local": True,
            **more,
        }

    def configure(self, *, solo=True, **settings):
        """By default one agent with every sample tool, on Haiku and then Sonnet, moved by evidence alone."""
        base = {
            "database_url": self.deployment.database_url,
            "broker_url": self.deployment.broker_url,
            "tenant": self.tenant,
            "tools": ["tests.sample_tools"],
            "router": {"mode": "off"},
            "tiers": [self.claude("STANDARD", HAIKU), self.claude("ADVANCED", SONNET)],
            **({"teams": {"default": {"agents": ["researcher"]}}} if solo else {}),
        }
        settings["memory"] = {"promote": False, **settings.get("memory", {})}  # it would call the simulator
        return write_toml(
            self.folder / "uptier.toml", {**base, "workers": self.deployment.settings["workers"], **settings}
        )

    def client(self, script=None, **settings):
        self.sim.script = script or self.sim.script
        self._clients.append(Client(self.configure(**settings)))
        return self._clients[-1]

    def run(self, script=None, task="Do it.", **settings):
        return self.client(script, **settings).submit(task).wait(60)

    def command(self, *arguments):
        return [sys.executable, "-m", "uptier_workers", *map(str, arguments)]

    def cli(self, *arguments):
        environment = self.deployment.environment
        return subprocess.run(
            self.command(*arguments),
            cwd=self.folder,
            env=environment,
            capture_output=True,
            text=True,
            timeout=120,
        )

    def effects(self):
        """What the sample tools have written down, independently of Uptier's own records."""
        return (
            [json.loads(line) for line in self.journal.read_text().splitlines()]
            if self.journal.exists()
            else []
        )

    def assert_sound(self, report):
        """What must hold of any run that has ended, whatever happened on the way."""
        assert report.cost_usd == sum(each.cost_usd for each in report.calls)
        assert (
            self.sql(
                "SELECT * FROM steps WHERE run_id = %s AND state NOT IN ('done', 'cancelled')", report.id
            )
            == []
        )
        for thread in report.threads:
            rows = self.sql("SELECT seq, body FROM messages WHERE thread_id = %s ORDER BY seq", thread.id)
            assert [row.seq for row in rows] == list(range(len(rows)))
            bodies = [json.loads(unpack(row.body)) for row in rows]
            asked = [
                part["id"] for body in bodies for part in body.get("parts", ()) if part["kind"] == "call"
            ]
            assert [body["call_id"] for body in bodies if body["role"] == "tool"] == asked
