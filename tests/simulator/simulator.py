"""The life of a request: check it, ask the script, bill it, hold it, answer it."""

import asyncio
import logging
import time
from collections import defaultdict
from collections.abc import Callable, Mapping
from decimal import Decimal
from typing import Self

from aiohttp import web

from .anthropic_wire import AnthropicWire, error_body
from .batches import PATH as BATCHES_PATH
from .batches import Batches
from .bedrock_wire import INVOKE_PATH, BedrockWire
from .cache import Cache
from .encoding import dumps
from .models import Model
from .ollama import answer_ollama
from .openai_wire import OpenAIWire
from .rejection import RejectedError
from .script import Fault, Json, Reply, Request, Script, Usage
from .server import BackgroundServer
from .wire import Accepted, Wire, output_tokens

logger = logging.getLogger(__name__)


class Simulator:
    """Serves every wire on one loopback port, for the length of a `with` block.

    The script runs on the server's thread and must not block: `Reply` has ways to wait. If it raises, the
    client gets a 500 and the exception is raised again on leaving the block.

    `models` adds to the known Claude models or overrides them, by the exact name on the wire. `clock` drives
    cache expiry and nothing else. With `record=False`, `requests` stays empty.
    """

    def __init__(
        self,
        script: Script = lambda request: "ok",
        models: Mapping[str, Model] | None = None,
        *,
        record: bool = True,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self.script = script
        self.models = dict(models or {})
        self.record = record
        self.clock = clock
        self._anthropic = AnthropicWire()
        self._wires = {"/v1/messages": self._anthropic, "/v1/chat/completions": OpenAIWire()}
        self._bedrock = BedrockWire()
        self._script_error: BaseException | None = None
        self.reset()

    def __enter__(self) -> Self:
        self._server = BackgroundServer(self._handle)
        self.url = self._server.url
        return self

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        self._server.stop()
        if self._script_error and error_type is None:
            raise self._script_error

    def reset(self) -> None:
        """Forget the records, the cache and the bill. Thinking signatures stay valid."""
        self.requests: list[Request] = []
        self.rejections: list[str] = []
        self.count = 0
        self.batches = Batches(self._answer_in_batch)
        self._bill = Decimal(0)
        self._caches: defaultdict[tuple[str, str], Cache] = defaultdict(Cache)
        self._loaded_models: set[str] = set()

    def bill(self) -> Decimal:
        """USD so far. A request is billed as soon as the script has replied, whatever happens to it later."""
        return self._bill

    async def _handle(self, http: web.BaseRequest) -> web.StreamResponse:
        arrived_at = time.monotonic()
        try:
            raw = await http.content.read()
        except ConnectionError:  # the client died while sending, so there is no request to judge
            return web.Response(status=400)
        if path := BATCHES_PATH.fullmatch(http.path):
            try:
                self._anthropic.check_key(http)
                return await self.batches.handle(http, raw, path)
            except RejectedError as rejection:
                self.rejections.append(str(rejection))
                return self._anthropic.error(rejection.fault)
        wire = self._bedrock if INVOKE_PATH.fullmatch(http.path) else self._wires.get(http.path)
        if wire is None or http.method != "POST":
            return answer_ollama(http, raw, self.models, self._loaded_models)
        try:
            accepted = self._accept(wire, http, raw)
        except RejectedError as rejection:
            self.rejections.append(str(rejection))
            return wire.error(rejection.fault, **rejection.details)

        request = accepted.request
        request.arrived_at = arrived_at
        answer = await self._answer(accepted)
        request.finished_at = time.monotonic()
        if isinstance(answer, Fault):
            return _fault_response(wire, answer)
        return await _reply_response(wire, http, accepted, answer)

    async def _answer_in_batch(self, http: web.BaseRequest, params: Json) -> Json:
        try:
            accepted = self._accept(self._anthropic, http, dumps(params))
        except RejectedError as rejection:
            self.rejections.append(str(rejection))
            return {"type": "errored", "error": error_body(rejection.fault)}
        answer = await self._answer(accepted, share=Decimal("0.5"))
        if isinstance(answer, Fault):
            return {"type": "errored", "error": error_body(answer)}
        return {"type": "succeeded", "message": self._anthropic.whole(accepted, answer)}

    def _accept(self, wire: Wire, http: web.BaseRequest, raw: bytes) -> Accepted:
        # The rules index the body as if it had the right shape; where it does not, the API would refuse it.
        try:
            return wire.accept(http, raw, self.models)
        except KeyError as error:
            raise RejectedError(f"{error.args[0]}: Field required") from error
        except (TypeError, AttributeError) as error:
            raise RejectedError(f"a field has the wrong type: {error}") from error

    async def _answer(self, accepted: Accepted, share: Decimal = Decimal(1)) -> Reply | Fault:
        """Return at the moment when the response should start."""
        request, now = accepted.request, self.clock()
        cache = self._caches[request.wire, request.model]
        request.usage, renewals, writes = accepted.prompt.look_up(cache, now)
        self.count += 1
        if self.record:
            self.requests.append(request)
        if request.wire == "openai":
            self._loaded_models.add(request.model)

        answer = self._ask_script(request)
        if isinstance(answer, Fault):
            request.usage = Usage()
            return answer
        if accepted.warms_only:
            answer = Reply(stop_reason="max_tokens", delay_seconds=answer.delay_seconds, until=answer.until)
        request.usage.output = output_tokens(answer)
        request.cost = share * accepted.model.cost(request.usage)
        self._bill += request.cost

        cache.store(renewals, now)
        if answer.delay_seconds:
            await asyncio.sleep(answer.delay_seconds)
        if answer.until:
            await self._server.wait_for(answer.until)
        cache.store(writes, now)
        return answer

    def _ask_script(self, request: Request) -> Reply | Fault:
        try:
            answer = self.script(request)
            if not isinstance(answer, Reply | Fault | str):
                raise TypeError(f"a script must return a Reply, a Fault or a str, not {answer!r}")
        except BaseException as error:  # pytest.fail raises one that is not an Exception
            logger.exception("The simulator's script failed")
            self._script_error = self._script_error or error
            return Fault(500, message=f"the simulator's script raised {error!r}")
        return Reply(answer) if isinstance(answer, str) else answer


def _fault_response(wire: Wire, fault: Fault) -> web.Response:
    response = wire.error(fault)
    if fault.retry_after is not None:
        response.headers["retry-after"] = str(fault.retry_after)
    return response


async def _reply_response(
    wire: Wire, http: web.BaseRequest, accepted: Accepted, reply: Reply
) -> web.StreamResponse:
    if accepted.request.stream:
        body, content_type = wire.stream(accepted, reply), wire.stream_content_type
    elif reply.cut == "overloaded":
        return wire.error(wire.overloaded)
    else:
        body, content_type = dumps(wire.whole(accepted, reply)), "application/json"
        if reply.cut:
            body = body[: len(body) // 2]
    if reply.cut != "abort":
        return web.Response(body=body, content_type=content_type)

    response = web.StreamResponse(headers={"content-type": content_type})
    if (transport := http.transport) and not transport.is_closing():
        await response.prepare(http)
        await response.write(body)
        transport.close()  # before the chunk that would mark the end
    return response
