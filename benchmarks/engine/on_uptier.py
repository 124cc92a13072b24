"""The agent on Uptier: the Procfile's two workers and beat, with default settings."""

from benchmarks.engine import agent
from tests.deployment import PROCFILE, write_toml
from uptier import Client

_NOT_NEEDED = ("memory", "web")


class OnUptier:
    def __init__(self, deployment, connection, model_url, setup):
        models = {"STANDARD": agent.MODEL} | ({"ADVANCED": agent.TOP_MODEL} if setup == "routed" else {})
        served = {"provider": "anthropic", "base_url": model_url, "max_output_tokens": agent.MAX_TOKENS}
        agents = agent.SPECIALISTS if setup == "team" else ["assistant"]
        role = {"description": "Searches the archives", "prompt": agent.PROMPT, "tools": ["*"]}
        deployment.settings = {
            "tools": [agent.__name__],
            "tiers": [{"name": name, "model": model, **served} for name, model in models.items()],
            "agents": dict.fromkeys(agents, role),
            "teams": {"default": {"agents": list(agents)}},
            "short_term": {"max_tokens": 1_000_000},  # compaction would spare Uptier the peers' long requests
        }
        deployment.start(*(name for name in PROCFILE if name not in _NOT_NEEDED))
        urls = {"database_url": deployment.database_url, "broker_url": deployment.broker_url}
        self._client = Client(write_toml(deployment.folder / "client.toml", deployment.settings | urls))
        self._connection = connection
        self.close = self._client.close

    def submit(self, tasks):
        self._client.submit_many({"task": task} for task in tasks)

    def succeeded(self):
        count = "SELECT count(*) FROM uptier.runs WHERE status = 'succeeded'"
        return self._connection.execute(count).fetchone()[0]
