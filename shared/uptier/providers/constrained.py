"""For models too small to call tools reliably: the server makes each reply match a JSON schema.

Such a model takes any move that it is offered, and attends to little but the last message. So the schema
lists only the moves that make sense now, and the last message ends by saying what is wanted. It never stops
by itself, so it answers after one lookup. As a supervisor it picks one specialist, by what that one does,
and hands on the request as it is; the report is then the answer.
"""

from typing import Any

from pydantic_core import from_json, to_json

from uptier.providers.base import CallReader, Prompt, strict_object
from uptier.providers.openai import Assembly, OpenAIProvider, response_format
from uptier.tools import scratch, stored
from uptier_schemas.messages import AssistantMessage, Message, Part, Text, ToolResult, UserMessage
from uptier_schemas.snapshot import DELEGATE, ToolSpec

_REMINDER_CHARS = 1000
_NOT_FIRST = (*stored.TOOLS, *scratch.TOOLS, "describe_table")  # it would answer from the sample rows


class ConstrainedProvider(OpenAIProvider):
    def encode(self, prompt: Prompt) -> bytes:
        messages = [{"role": "system", "content": _system(prompt)}]
        for message in prompt.transcript.window:
            if not (isinstance(message, UserMessage) and message.recall):
                messages.append(_message(message))
            elif facts := [" ".join(fact.text.split()) for fact in message.recall.facts]:
                # Before the request, and as prose: given the note last, it would only recite that.
                messages[-1]["content"] = (
                    f"(I told you earlier: {'; '.join(facts)})\n\n{messages[-1]['content']}"
                )
        wanted, schema = _next_move(prompt)
        messages[-1]["content"] += wanted
        body = {**self._settings(), "temperature": 0, "messages": messages}
        if schema := schema or prompt.reply_schema:
            body["response_format"] = response_format(schema)
        return to_json(body)

    def _parts(self, prompt: Prompt, stream: Assembly, reader: CallReader) -> list[Part]:
        move = _parse(stream.text) if _next_move(prompt)[1] else None
        if move is None:
            return super()._parts(prompt, stream, reader)
        if "action" in move:
            by_description = {about: name for name, about in prompt.agent.specialists.items()}
            brief = {"agent": by_description.get(str(move["action"])), "brief": prompt.transcript.request}
            return [reader.read("", DELEGATE, to_json(brief).decode())]
        if "tool" in move:
            was_cut = stream.finish_reason == "length"
            return [
                reader.read(
                    "", str(move["tool"]), "{" if was_cut else to_json(move.get("arguments", {})).decode()
                )
            ]
        answer = str(move.get("answer") or "").strip()
        return [Text(text=answer)] if answer else []


def _system(prompt: Prompt) -> str:
    agent = prompt.agent
    if agent.specialists or not agent.tools:
        return agent.prompt
    tools = (
        f"{tool.name}({', '.join(tool.parameters['properties'])}): {tool.description}"
        for tool in agent.tools.values()
        if tool.name not in scratch.TOOLS
    )
    return "\n".join([agent.prompt, "Tools:", *tools])


def _message(message: Message) -> dict[str, str]:
    if isinstance(message, ToolResult):
        return {"role": "user", "content": f"{'Error' if message.problem else 'Result'}:\n{message.text}"}
    if isinstance(message, AssistantMessage) and message.calls:
        moves = (
            f"I asked the {call.arguments.get('agent')}."
            if call.name == DELEGATE
            else to_json({"tool": call.name, "arguments": call.arguments}).decode()
            for call in message.calls
        )
        return {"role": "assistant", "content": "\n".join(moves)}
    return {"role": message.role, "content": message.text}


def _next_move(prompt: Prompt) -> tuple[str, dict[str, Any] | None]:
    """What to add to the last message, and the schema of the reply. With none, the reply is the answer."""
    agent, rounds = prompt.agent, prompt.transcript.rounds
    request = prompt.transcript.request[:_REMINDER_CHARS]
    if agent.specialists and not rounds and not prompt.answer_only:
        options = list(agent.specialists.values())
        listed = "".join(f"\n- {option}" for option in options)
        return f"\n\nWhat must be done to answer this? The options:{listed}", strict_object(
            action={"enum": options}
        )
    tools, may_answer = ([], True) if prompt.answer_only or agent.specialists else _timely_tools(prompt)
    if not tools and not rounds:
        return "", None
    if not tools:  # left free, it may imitate its last move
        return f"\n\nUse this to answer the request: {request}", strict_object(answer={"type": "string"})
    moves = [strict_object(tool={"const": tool.name}, arguments=tool.parameters) for tool in tools]
    moves += [strict_object(answer={"type": "string"})] if may_answer else []
    shared = {name: schema for tool in tools for name, schema in tool.parameters.get("$defs", {}).items()}
    wanted = f"\n\nThe request was: {request}" if rounds else ""
    wanted += (
        '\n\nReply with {"answer": ...} if you know the answer, or else use a tool.' if may_answer else ""
    )
    return wanted, {"anyOf": moves, **({"$defs": shared} if shared else {})}


def _timely_tools(prompt: Prompt) -> tuple[list[ToolSpec], bool]:
    """The tools to offer now, and whether answering is offered beside them."""
    transcript, tools = prompt.transcript, prompt.agent.tools
    # Whatever stores a text also names the tool that reads it.
    latest = transcript.window[-1].text if transcript.rounds else transcript.request
    readers = [tools[name] for name in stored.TOOLS if name in tools and name in latest]
    if not transcript.rounds:
        first = [tool for tool in tools.values() if tool.name not in _NOT_FIRST and tool.after not in tools]
        has_data = readers or any(tool.after in tools for tool in tools.values())
        return readers + first, not has_data  # an answer before looking at the data would be made up
    call, result = list(transcript.rounds[-1].pairs)[-1]
    if result.problem:
        return [tool for tool in tools.values() if tool.name == call.name], True
    following = [tool for tool in tools.values() if tool.after == call.name]
    return following or readers, not following


def _parse(text: str) -> dict[str, Any] | None:
    """None if the server has ignored the schema."""
    try:
        move = from_json(text, allow_partial="trailing-strings")
    except ValueError:
        return None
    return move if isinstance(move, dict) else None
