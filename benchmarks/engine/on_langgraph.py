"""The agent on LangGraph with `ChatAnthropic`: the Postgres saver and sync durability, on two processes.

It is given what makes it faster: async nodes on uvloop, the SDK's aiohttp client, a delta channel that takes
no snapshot in runs of these lengths, a saver and a connection for each run at work (a saver has one lock,
even over a pool), prepared statements, a plain function in place of `ToolNode`, tools converted once and sent
in `extra_body`, replies that are not streamed, no tracing, and a frozen heap. A specialist is a subgraph. It
has no queue, so tasks are dealt out through pipes, and one that has not begun is stored nowhere.
"""

import asyncio
import os
import sys
import uuid
from typing import Annotated, TypedDict

import anthropic
import uvloop
from langchain_anthropic import ChatAnthropic
from langchain_core.messages import HumanMessage, ToolMessage
from langgraph.channels.delta import DeltaChannel
from langgraph.checkpoint.postgres.aio import AsyncPostgresSaver
from langgraph.graph import END, START, StateGraph

from benchmarks.engine import agent, peer

RUNS_AT_ONCE = 8  # in each process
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
        """Its workers end with the deployment."""


def _append(messages, writes):
    """Cheaper than LangGraph's own reducer, which also looks for messages to replace."""
    return messages + [message for write in writes for message in write]


class State(TypedDict):
    messages: Annotated[list, DeltaChannel(_append, snapshot_frequency=SNAPSHOT_EVERY)]


def graph_of(role, model):
    specialist = graph_of("assistant", model).compile() if role == "supervisor" else None

    async def ask(state):
        return {"messages": [await model.ainvoke(state["messages"], extra_body=peer.ROLES[role])]}

    async def result_of(call):
        if specialist is None:
            return agent.TOOLS[call["name"]](**call["args"])
        state = await specialist.ainvoke({"messages": [HumanMessage(call["args"]["brief"])]})
        return state["messages"][-1].text

    async def execute(state):
        calls = state["messages"][-1].tool_calls
        return {"messages": [ToolMessage(await result_of(call), tool_call_id=call["id"]) for call in calls]}

    async def after_asking(state):  # a plain function would be sent to a thread
        return "execute" if state["messages"][-1].tool_calls else END

    graph = StateGraph(State).add_node(ask).add_node(execute)
    return graph.add_edge(START, "ask").add_conditional_edges("ask", after_asking).add_edge("execute", "ask")


async def work(_name, database_url, model_url, lead):
    model = ChatAnthropic(
        model=agent.MODEL,
        max_tokens=agent.MAX_TOKENS,
        base_url=model_url,
        api_key="none",
        http_async_client=anthropic.DefaultAioHttpClient(),
    )
    tasks = asyncio.Queue()

    async def take_tasks():
        async with AsyncPostgresSaver.from_conn_string(database_url) as saver:
            graph = graph_of(lead, model).compile(checkpointer=saver)
            while True:
                task = await tasks.get()
                config = {"configurable": {"thread_id": uuid.uuid4().hex}}
                await graph.ainvoke({"messages": [HumanMessage(task)]}, config, durability="sync")
                os.write(sys.stdout.fileno(), b".")

    async with AsyncPostgresSaver.from_conn_string(database_url) as saver:
        await saver.setup()
    lines = asyncio.StreamReader()
    await asyncio.get_running_loop().connect_read_pipe(lambda: asyncio.StreamReaderProtocol(lines), sys.stdin)
    async with asyncio.TaskGroup() as group:
        for _ in range(RUNS_AT_ONCE):
            group.create_task(take_tasks())
        peer.announce_ready()
        async for line in lines:
            tasks.put_nowait(line.decode().strip())


if __name__ == "__main__":
    uvloop.run(work(*sys.argv[1:]))
