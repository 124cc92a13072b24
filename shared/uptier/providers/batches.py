"""Anthropic's Message Batches, through its SDK."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime, timedelta

import anthropic
import httpx2
from anthropic.types.messages import MessageBatch, MessageBatchResult

from uptier.errors import ModelError, RetryLaterError
from uptier.providers import failures
from uptier.providers.anthropic import AnthropicProvider
from uptier.providers.base import Completion
from uptier.providers.sdk import from_transport
from uptier.providers.wire import CONNECT_SECONDS, tls
from uptier_schemas.snapshot import Tier

_CLOCKS_DIFFER_BY = timedelta(minutes=15)


class LostBatchError(RetryLaterError):
    """The provider no longer has a batch, which it may have billed."""


class Batches:
    def __init__(self, tier: Tier, timeout_seconds: float) -> None:
        self._tier = tier
        self._provider = provider = AnthropicProvider(tier)
        self._client = anthropic.Anthropic(
            api_key=provider.key(),
            base_url=provider.base_url,
            http_client=anthropic.DefaultHttpxClient(verify=tls()),
            timeout=httpx2.Timeout(timeout_seconds, connect=CONNECT_SECONDS),
            max_retries=0,  # a second try could make a second batch
        )

    def close(self) -> None:
        self._client.close()

    def create(self, calls: Sequence[tuple[str, str]]) -> str:
        """From the id and the encoded request of each call. After a `maybe_billed` error it may exist."""
        requests = ",".join(f'{{"custom_id":"{call_id}","params":{body}}}' for call_id, body in calls)
        with self._translating():
            body = f'{{"requests":[{requests}]}}'.encode()
            return self._client.post("/v1/messages/batches", cast_to=MessageBatch, content=body).id

    def of_size(self, size: int, since: datetime) -> Iterator[str]:
        with self._translating():
            for each in self._client.messages.batches.list(limit=1000):  # the newest first
                if each.created_at < since - _CLOCKS_DIFFER_BY:
                    break
                if sum(each.request_counts.model_dump().values()) == size:
                    yield each.id

    def status(self, batch_id: str) -> str:
        with self._translating(batch_id):
            return self._client.messages.batches.retrieve(batch_id).processing_status

    def cancel(self, batch_id: str) -> None:
        with self._translating(batch_id):
            self._client.messages.batches.cancel(batch_id)

    def results(self, batch_id: str) -> Iterator[tuple[str, Completion | ModelError]]:
        """By call, in no order."""
        with self._translating(batch_id):
            for each in self._client.messages.batches.results(batch_id):
                yield each.custom_id, self._read(each.result)

    def _read(self, result: MessageBatchResult) -> Completion | ModelError:
        if result.type == "succeeded":
            try:
                return self._provider.read_whole(result.message.to_dict())
            except ModelError as error:
                return error
        if result.type != "errored":
            return RetryLaterError(f"The call to {self._tier.model} was {result.type} in its batch.")
        failure = failures.from_response(self._tier, 200, result.error.to_dict(), {})
        failure.maybe_billed = False
        return failure

    @contextmanager
    def _translating(self, batch_id: str | None = None) -> Iterator[None]:
        tier = self._tier
        try:
            yield
        except anthropic.APIStatusError as error:
            if batch_id and error.status_code == 404:
                raise LostBatchError(f"The provider has no batch {batch_id}.", maybe_billed=True) from None
            failure = failures.from_response(tier, error.status_code, error.body, error.response.headers)
            failure.maybe_billed = error.status_code >= 500 and error.status_code != 529
            raise failure from None
        except (anthropic.AnthropicError, httpx2.HTTPError, ValueError) as error:
            raise from_transport(tier, self._client.base_url, error) from None
