"""The agent on DBOS with the Anthropic SDK: a queued workflow of synchronous steps, on two processes.

It is given what makes it faster: no pre-ping, quick polling, a batch enqueued in one transaction, replies
that are not streamed, tools that run in the worker itself, and a frozen heap. A specialist's steps join its
supervisor's workflow.
"""

import sys

import anthropic
import orjson
from dbos import DBOS, DBOSClient
from sqlalchemy import create_engine

from benchmarks.engine import agent, peer

QUEUE = "agents"
WORKER_CONCURRENCY = 8  # 4, 32 and 100 were no faster


class OnDbos:
    method = "create"

    def __init__(self, deployment, connection, model_url, setup):
        url = deployment.database_url.replace("postgresql:", "postgresql+psycopg:")
        peer.start_workers(deployment, __name__, url, model_url, self.method)
        self._connection, self._lead = connection, peer.lead_of(setup)
        self._engine = create_engine(url)
        self._client = DBOSClient(system_database_engine=self._engine)
        self.close = self._engine.dispose

    def submit(self, tasks):
        with self._engine.begin() as connection:
            for task in tasks:
                self._client.enqueue_in_transaction(
                    connection, {"queue_name": QUEUE, "workflow_name": "run_agent"}, self._lead, task
                )

    def succeeded(self):
        count = "SELECT count(*) FROM dbos.workflow_status WHERE status = 'SUCCESS'"
        return self._connection.execute(count).fetchone()[0]


class OnDbosRaw(OnDbos):
    """Faster than its docs would make it: requests go through the SDK's `post` as bytes from orjson, and
    replies stay plain dictionaries, which spares most of the SDK's own work."""

    method = "post"


def work(name, database_url, model_url, method):
    client = anthropic.Anthropic(base_url=model_url, api_key="none")

    @DBOS.step()
    def ask(role, messages):
        body = {
            "model": agent.MODEL,
            "max_tokens": agent.MAX_TOKENS,
            **peer.ROLES[role],
            "messages": messages,
        }
        if method == "create":
            return [block.to_dict() for block in client.messages.create(**body).content]
        return client.post("/v1/messages", cast_to=object, content=orjson.dumps(body))["content"]

    @DBOS.step()
    def execute(call):
        return agent.TOOLS[call["name"]](**call["input"])

    def result_of(call):
        text = converse("assistant", call["input"]["brief"]) if call["name"] == "delegate" else execute(call)
        return {"type": "tool_result", "tool_use_id": call["id"], "content": text}

    def converse(role, task):
        messages = [{"role": "user", "content": task}]
        while True:
            blocks = ask(role, messages)
            results = [result_of(block) for block in blocks if block["type"] == "tool_use"]
            if not results:
                return blocks[0]["text"]
            messages += [{"role": "assistant", "content": blocks}, {"role": "user", "content": results}]

    @DBOS.workflow(name="run_agent")
    def run_agent(role, task):
        return converse(role, task)

    settings = {"name": "benchmark", "executor_id": name, "log_level": "WARNING", "enable_otlp": False}
    DBOS(
        config={**settings, "system_database_url": database_url, "db_engine_kwargs": {"pool_pre_ping": False}}
    )
    DBOS.launch()
    DBOS.register_queue(QUEUE, worker_concurrency=WORKER_CONCURRENCY, polling_interval_sec=0.05)
    peer.announce_ready()
    sys.stdin.read()


if __name__ == "__main__":
    work(*sys.argv[1:])
