"""Read `broker_url`. No message quotes it, since any part of a malformed one may be the password."""

import re
import ssl
from dataclasses import dataclass, field
from typing import Any, Literal
from urllib.parse import SplitResult, parse_qsl, unquote, urlsplit

from uptier.errors import ConfigError

Kind = Literal["redis", "rabbitmq", "sqs"]

_KINDS: dict[str, Kind] = {
    **dict.fromkeys(("redis", "rediss", "redis+socket"), "redis"),
    **dict.fromkeys(("amqp", "amqps"), "rabbitmq"),
    "sqs": "sqs",
}
_SHAPES = "redis://host:6379/0, amqp://user:password@host:5672/vhost or sqs://?region=us-east-1"
_TRANSPORT_OPTIONS: dict[Kind, dict[str, Any]] = {
    # Without the time-outs, publishing to a dead server can block for ever.
    "redis": {
        "ack_emulation": False,  # the sweeper owns redelivery
        "priority_steps": [0],  # and admission owns priorities
        "socket_timeout": 10,
        "socket_connect_timeout": 5,
        "max_retries": 0,
    },
    "rabbitmq": {"read_timeout": 10, "write_timeout": 10, "max_retries": 0},
}


@dataclass(frozen=True)
class Address:
    kind: Kind
    url: str = field(repr=False)
    parts: SplitResult = field(repr=False)

    @property
    def options(self) -> dict[str, str]:
        return dict(parse_qsl(self.parts.query, keep_blank_values=True))

    @property
    def transport_options(self) -> dict[str, Any]:
        return dict(_TRANSPORT_OPTIONS[self.kind])

    @property
    def tls(self) -> dict[str, Any] | None:
        """Left to itself, kombu accepts any certificate."""
        if self.parts.scheme == "amqps":
            return {"cert_reqs": ssl.CERT_REQUIRED, "server_hostname": self.parts.hostname}
        return {"ssl_cert_reqs": ssl.CERT_REQUIRED} if self.parts.scheme == "rediss" else None

    def censor(self, text: str) -> str:
        if password := self.parts.password:
            return text.replace(password, "***").replace(unquote(password), "***")
        return text


def parse_address(url: str) -> Address:
    kind = _KINDS.get(url.partition("://")[0]) if "://" in url else None
    if kind is None:
        raise ConfigError(f"broker_url must look like {_SHAPES}.")
    try:
        parts = urlsplit(url)
        is_whole = parts.port != 0 and "@" not in parts.path + parts.query + parts.fragment and ";" not in url
    except ValueError:
        is_whole = False
    if not is_whole:
        raise ConfigError(
            "broker_url must name one host, with a number for its port. "
            "In a password, percent-encode any of / ? # @ ; [ ], as %2F for /."
        )
    address = Address(kind, url, parts)
    if kind == "rabbitmq" and (parts.query or not parts.hostname):
        raise ConfigError(
            "For RabbitMQ, broker_url is amqp://user:password@host:5672/vhost, with no options."
        )
    if kind == "sqs":
        _check_sqs(address)
    return address


def _check_sqs(address: Address) -> None:
    if address.parts.path.strip("/") or address.options.keys() - {"region", "prefix"}:
        raise ConfigError("For SQS, broker_url takes no path, and no options but region and prefix.")
    if not all(re.fullmatch(r"[A-Za-z0-9_-]{1,60}", value) for value in address.options.values()):
        raise ConfigError("The region and prefix in broker_url take 1 to 60 letters, digits, - and _.")
    if bool(address.parts.username) != bool(address.parts.password):
        raise ConfigError("For SQS, broker_url takes both a key and its secret, or neither.")
