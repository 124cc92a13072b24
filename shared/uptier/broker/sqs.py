"""Amazon SQS, through boto3. kombu's transport would make a request for each message, one after another."""

import os
import re
from collections import defaultdict
from typing import Any
from urllib.parse import unquote

import orjson

from uptier.broker.address import Address
from uptier.broker.senders import Message
from uptier.errors import ConfigError, UnreachableError

BATCH = 10
"""The most messages that one request may carry."""
_POLL_SECONDS = 2  # a poll returns as soon as there is a message, but a stopping worker waits for its last
_HIDDEN_SECONDS = 30  # only has to last until the message is deleted, just after its receipt
_LOOPBACK = ("localhost", "127.0.0.1", "::1")


class Sqs:
    def __init__(self, address: Address) -> None:
        self._client = _client(address)
        self._prefix = address.options.get("prefix")
        self._urls: dict[str, str] = {}

    def send(self, messages: list[Message]) -> None:
        bodies = defaultdict(list)
        for queue, headers, body, _ in messages:
            bodies[queue].append(orjson.dumps({"headers": headers, "body": body.decode()}).decode())
        refused = []
        for queue, waiting in bodies.items():
            for start in range(0, len(waiting), BATCH):
                entries = _numbered([{"MessageBody": each} for each in waiting[start : start + BATCH]])
                refused += self._ask("send_message_batch", queue, Entries=entries).get("Failed", [])
        if refused:
            raise UnreachableError(f"SQS refused {len(refused)} messages.")

    def receive(self, queue: str, most: int) -> tuple[list[Message], list[str]]:
        """Uptier's messages, and the receipts for all that came."""
        received = self._ask(
            "receive_message",
            queue,
            MaxNumberOfMessages=min(most, BATCH),
            WaitTimeSeconds=_POLL_SECONDS,
            VisibilityTimeout=_HIDDEN_SECONDS,
        ).get("Messages", [])
        messages = [message for each in received if (message := _read(queue, each["Body"]))]
        return messages, [each["ReceiptHandle"] for each in received]

    def delete(self, queue: str, receipts: list[str]) -> None:
        if receipts:
            entries = _numbered([{"ReceiptHandle": each} for each in receipts])
            self._ask("delete_message_batch", queue, Entries=entries)

    def depth(self, queue: str) -> int:
        name = "ApproximateNumberOfMessages"
        return int(self._ask("get_queue_attributes", queue, AttributeNames=[name])["Attributes"][name])

    def close(self) -> None:
        self._client.close()

    def _ask(self, action: str, queue: str, **arguments: object) -> Any:
        try:
            return getattr(self._client, action)(QueueUrl=self._url(queue), **arguments)
        except self._client.exceptions.QueueDoesNotExist:
            self._urls.pop(queue, None)
            return getattr(self._client, action)(QueueUrl=self._url(queue), **arguments)

    def _url(self, queue: str) -> str:
        """Looked up before it is created, so that a role may lack the right to create queues."""
        if url := self._urls.get(queue):
            return url
        name = "-".join(filter(None, (self._prefix, *queue.split("."))))
        try:
            url = self._client.get_queue_url(QueueName=name)["QueueUrl"]
        except self._client.exceptions.QueueDoesNotExist:
            url = self._client.create_queue(QueueName=name)["QueueUrl"]
        return self._urls.setdefault(queue, str(url))


def _numbered(entries: list[dict[str, str]]) -> list[dict[str, str]]:
    return [{"Id": str(number), **entry} for number, entry in enumerate(entries)]


def _read(queue: str, text: str) -> Message | None:
    try:
        fields = orjson.loads(text)
        return Message(queue, dict(fields["headers"]), fields["body"].encode())
    except (ValueError, LookupError, TypeError, AttributeError):
        return None


def _client(address: Address) -> Any:
    import boto3
    from botocore.config import Config

    parts, host = address.parts, address.parts.hostname or ""
    of_host = re.search(r"\bsqs(?:-fips)?\.([a-z0-9-]+)\.(?:vpce\.)?amazonaws\.com", host)
    session = boto3.Session(
        aws_access_key_id=unquote(parts.username or "") or None,
        aws_secret_access_key=unquote(parts.password or "") or None,
        region_name=address.options.get("region")
        or (of_host[1] if of_host else os.environ.get("AWS_REGION")),
    )
    if not session.region_name:
        raise ConfigError(
            "SQS needs a region. Set AWS_REGION, or write broker_url as sqs://?region=us-east-1."
        )
    scheme = "http" if host in _LOOPBACK else "https"
    return session.client(
        "sqs",
        endpoint_url=f"{scheme}://{parts.netloc.rpartition('@')[2]}" if host else None,
        config=Config(
            connect_timeout=5,
            read_timeout=_POLL_SECONDS + 10,
            retries={"mode": "standard", "total_max_attempts": 2},
        ),
    )
