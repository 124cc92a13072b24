"""Claude on Bedrock: the same messages, signed and framed by Anthropic's SDK."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any
from urllib.parse import quote

import anthropic
import httpx2
from botocore.eventstream import ParserError
from botocore.exceptions import BotoCoreError, ClientError

from uptier.providers import base, failures
from uptier.providers.anthropic import AnthropicProvider
from uptier.providers.http import idle_seconds, within
from uptier.providers.sdk import from_transport
from uptier.providers.wire import CONNECT_SECONDS, tls


class BedrockProvider(AnthropicProvider):
    def _envelope(self) -> dict[str, Any]:
        return {"anthropic_version": "bedrock-2023-05-31"}

    def _events(self, body: bytes, timeout_seconds: float) -> Iterator[dict[str, Any]]:
        tier = self._tier
        try:
            with self._client.post(
                f"/model/{quote(tier.model, safe=':')}/invoke-with-response-stream",
                cast_to=object,
                content=body,
                options={
                    "timeout": httpx2.Timeout(idle_seconds(tier, timeout_seconds), connect=CONNECT_SECONDS)
                },
                stream=True,
                stream_cls=anthropic.Stream[Any],
            ) as events:
                yield from within(tier, timeout_seconds, events)
        except anthropic.APIStatusError as error:
            raise failures.from_response(
                tier, error.status_code, error.body, error.response.headers
            ) from None
        except (anthropic.APIConnectionError, httpx2.HTTPError, ParserError) as error:
            raise from_transport(tier, self._client.base_url, error) from None
        except (
            anthropic.AnthropicError,
            BotoCoreError,
            ClientError,
            RuntimeError,
        ) as error:  # nothing was sent
            raise failures.AccessError(
                f"Tier {tier.name} has no AWS credentials where the workers run: {error}"
            ) from None

    @cached_property
    def _client(self) -> anthropic.AnthropicBedrock:
        tier = self._tier
        try:
            return anthropic.AnthropicBedrock(
                aws_region=tier.region,
                base_url=tier.base_url,
                api_key=base.key_from(tier, tier.api_key_env) if tier.api_key_env else None,
                http_client=anthropic.DefaultHttpxClient(verify=tls(), trust_env=not tier.local),
                max_retries=0,  # the SDK would sleep through retry-after while it holds a worker
            )
        except ValueError:
            raise failures.AccessError(
                f"Tier {tier.name} needs an AWS region. Set its `region`, or AWS_REGION."
            ) from None
