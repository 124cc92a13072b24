"""The agent on DBOS with the Anthropic SDK: a queued workflow of synchronous steps, on two processes.

It is given what makes it faster: no pre-ping, quick polling, replies that are not streamed, tools that run in
the worker itself, and a batch enqueued in one transaction.
"""

import subprocess
import sys
import threading

import anthropic
from dbos import DBOS, DBOSClient
from sqlalchemy import create_engine

from benchmarks.engine import agent

QUEUE = "agents"
WORKER_CONCURRENCY = 8  # 4, 32 and 100 were no faster


class OnDbos:
    name = "DBOS"
    unfinished = "SELECT count(*) FROM dbos.workflow_status WHERE status IN ('ENQUEUED', 'PENDING')"
    schema = "dbos"

    def __init__(self, deployment, model_url):
        url = deployment.database_url.replace("postgresql:", "postgresql+psycopg:")
        for name in ("dbos", "dbos.2"):
            command = [sys.executable, "-m", __name__, url, model_url, name]
            worker = subprocess.Popen(command, env=deployment.environment, stdout=subprocess.PIPE)
            deployment.processes[name] = worker
            assert worker.stdout.readline() == b"ready\n"
        self._engine = create_engine(url)
        self._client = DBOSClient(system_database_engine=self._engine)
        self.close = self._engine.dispose

    def submit(self, tasks):
        with self._engine.begin() as connection:
            for task in tasks:
                self._client.enqueue_in_transaction(
                    connection, {"queue_name": QUEUE, "workflow_name": "run_agent"}, task
                )


def work(database_url, model_url, name):
    client = anthropic.Anthropic(base_url=model_url, api_key="none")
    tools = [
        {"name": each.name, "description": each.spec.description, "input_schema": each.spec.parameters}
        for each in agent.TOOLS.values()
    ]

    @DBOS.step()
    def ask(messages):
        reply = client.messages.create(
            model=agent.MODEL,
            max_tokens=agent.MAX_TOKENS,
            system=agent.PROMPT,
            tools=tools,
            messages=messages,
            cache_control={"type": "ephemeral"},
        )
        return [block.to_dict() for block in reply.content]

    @DBOS.step()
    def execute(call):
        text = agent.TOOLS[call["name"]](**call["input"])
        return {"type": "tool_result", "tool_use_id": call["id"], "content": text}

    @DBOS.workflow(name="run_agent")
    def run_agent(task):
        messages = [{"role": "user", "content": task}]
        while True:
            blocks = ask(messages)
            results = [execute(block) for block in blocks if block["type"] == "tool_use"]
            if not results:
                return blocks[0]["text"]
            messages += [{"role": "assistant", "content": blocks}, {"role": "user", "content": results}]

    settings = {"name": "benchmark", "executor_id": name, "log_level": "WARNING", "enable_otlp": False}
    DBOS(
        config={**settings, "system_database_url": database_url, "db_engine_kwargs": {"pool_pre_ping": False}}
    )
    DBOS.launch()
    DBOS.register_queue(QUEUE, worker_concurrency=WORKER_CONCURRENCY, polling_interval_sec=0.05)
    print("ready", flush=True)
    threading.Event().wait()


if __name__ == "__main__":
    work(*sys.argv[1:])
