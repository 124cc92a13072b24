"""The agent on LangGraph with `ChatAnthropic`: the Postgres saver and sync durability, on two processes.

It is given what makes it faster: a delta channel that takes no snapshot in runs of this length, a saver and a
connection for each thread (a saver has one lock, even over a pool), prepared statements, a plain function in
place of `ToolNode`, tools converted once and sent in `extra_body`, replies that are not streamed, no tracing,
and a frozen heap. A specialist is a subgraph. It has no queue, so tasks are dealt out through pipes, and one
that has not begun is stored nowhere.
"""

import os
import queue
import sys
import threading
import uuid
from typing import Annotated, TypedDict

from langchain_anthropic import ChatAnthropic
from langchain_core.messages import HumanMessage, ToolMessage
from langgraph.channels.delta import DeltaChannel
from langgraph.checkpoint.postgres import PostgresSaver
from langgraph.graph import END, START, StateGraph

from benchmarks.engine import agent, peer

THREADS = 4
SNAPSHOT_EVERY = 1000  # updates; the default is 100


class OnLangGraph:
    def __init__(self, deployment, connection, model_url, setup):
        arguments = deployment.database_url, model_url, peer.lead_of(setup)
        self._workers = peer.start_workers(deployment, __name__, *arguments)
        self._succeeded = 0
        for worker in self._workers:
            os.set_blocking(worker.stdout.fileno(), False)

    def submit(self, tasks):
        for number, worker in enumerate(self._workers):
            worker.stdin.write("".join(f"{task}\n" for task in tasks[number :: len(self._workers)]).encode())

    def succeeded(self):
        """A worker writes one byte for each."""
        self._succeeded += sum(len(worker.stdout.read() or b"") for worker in self._workers)
        return self._succeeded

    def close(self):
        for worker in self._workers:
            worker.stdin.close()
            worker.stdout.close()


def _append(messages, writes):
    """Cheaper than LangGraph's own reducer, which also looks for messages to replace."""
    return messages + [message for write in writes for message in write]


class State(TypedDict):
    messages: Annotated[list, DeltaChannel(_append, snapshot_frequency=SNAPSHOT_EVERY)]


def graph_of(role, model):
    specialist = graph_of("assistant", model).compile() if role == "supervisor" else None

    def ask(state):
        return {"messages": [model.invoke(state["messages"], extra_body=peer.ROLES[role])]}

    def result_of(call):
        if specialist:
            return specialist.invoke({"messages": [HumanMessage(call["args"]["brief"])]})["messages"][-1].text
        return agent.TOOLS[call["name"]](**call["args"])

    def execute(state):
        calls = state["messages"][-1].tool_calls
        return {"messages": [ToolMessage(result_of(call), tool_call_id=call["id"]) for call in calls]}

    graph = (
        StateGraph(State).add_node(ask).add_node(execute).add_edge(START, "ask").add_edge("execute", "ask")
    )
    return graph.add_conditional_edges(
        "ask", lambda state: "execute" if state["messages"][-1].tool_calls else END
    )


def work(name, database_url, model_url, lead):
    model = ChatAnthropic(model=agent.MODEL, max_tokens=agent.MAX_TOKENS, base_url=model_url, api_key="none")
    tasks = queue.SimpleQueue()

    def take_tasks():
        with PostgresSaver.from_conn_string(database_url) as saver:
            graph = graph_of(lead, model).compile(checkpointer=saver)
            while task := tasks.get():
                config = {"configurable": {"thread_id": uuid.uuid4().hex}}
                graph.invoke({"messages": [HumanMessage(task)]}, config, durability="sync")
                os.write(sys.stdout.fileno(), b".")

    with PostgresSaver.from_conn_string(database_url) as saver:
        saver.setup()
    for _ in range(THREADS):
        threading.Thread(target=take_tasks, name=name, daemon=True).start()
    peer.announce_ready()
    for line in sys.stdin:
        tasks.put(line.strip())


if __name__ == "__main__":
    work(*sys.argv[1:])
