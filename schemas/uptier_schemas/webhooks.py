"""Completion webhooks."""

from datetime import datetime
from typing import Annotated, Literal

from pydantic import AfterValidator, Field
from pydantic_core import Url

from uptier_schemas.base import Contract

MAX_URL_CHARS = 2000


def _plain_url(text: str) -> str:
    """In its one normal spelling, which every parser reads alike."""
    try:
        url = Url(text)
    except ValueError:
        url = None
    if url is None or url.scheme not in ("http", "https"):
        raise ValueError("it must be a URL such as https://example.com/hook")
    if url.username or url.password:
        raise ValueError("it may not hold a user name or password")
    return str(url)


WebhookUrl = Annotated[str, Field(max_length=MAX_URL_CHARS), AfterValidator(_plain_url)]


def address_of(webhook: str) -> str:
    url = Url(webhook)
    return f"{url.host}:{url.port}"


def _address(entry: str) -> str:
    try:
        if set(entry).isdisjoint("/\\@?#*"):
            return address_of(f"https://{entry}")
    except ValueError:
        pass
    raise ValueError(
        'each must be a host, as in "example.com" or "example.com:8080", with no scheme or wildcard'
    )


class WebhookConfig(Contract):
    """Where the end of a run may be announced."""

    allowed_hosts: list[Annotated[str, AfterValidator(_address)]] = Field(
        [], description="The only hosts that a webhook may go to, as `host:port`, or `host` for port 443."
    )

    def objection_to(self, webhook: str) -> str | None:
        if (address := address_of(webhook)) in self.allowed_hosts:
            return None
        return f'A webhook may go there only if the operator adds "{address}" to webhooks.allowed_hosts.'


class Delivery(Contract):
    """The announcement of one end of a run."""

    id: str = Field(description="Its `webhook-id`, the same in every attempt.")
    url: str
    state: Literal["pending", "delivered", "failed"]
    attempts: int
    problem: str | None = Field(description="Why the last attempt failed.")
    created_at: datetime
    next_attempt_at: datetime | None
    delivered_at: datetime | None


class WebhookSecret(Contract):
    secret: str
