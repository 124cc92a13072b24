"""The agent on Uptier: the Procfile's two workers and beat, with default settings."""

from benchmarks.engine import agent
from tests.deployment import write_toml
from uptier import Client


class OnUptier:
    name = "Uptier"
    unfinished = "SELECT count(*) FROM uptier.runs WHERE status IN ('queued', 'running')"
    schema = "uptier"

    def __init__(self, deployment, model_url):
        tier = {"name": "ONLY", "provider": "anthropic", "model": agent.MODEL, "base_url": model_url}
        deployment.settings = {
            "tools": [agent.__name__],
            "tiers": [{**tier, "max_output_tokens": agent.MAX_TOKENS}],
            "agents": {"assistant": {"prompt": agent.PROMPT, "tools": ["*"]}},
            "teams": {"default": {"agents": ["assistant"]}},
            "short_term": {"max_tokens": 1_000_000},  # compaction would spare Uptier the peer's long requests
        }
        deployment.start()
        urls = {"database_url": deployment.database_url, "broker_url": deployment.broker_url}
        self._client = Client(write_toml(deployment.folder / "client.toml", deployment.settings | urls))
        self.close = self._client.close

    def submit(self, tasks):
        self._client.submit_many({"task": task} for task in tasks)
