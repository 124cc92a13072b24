"""How a message is stored: as its JSON, which if it is long is a Zstandard frame."""

import zstandard

from uptier_schemas.messages import Message, parse_message

_PACKED_FROM_BYTES = 512
_LEVEL = 1  # on a few kilobytes, higher levels gain nothing


def pack(message: Message) -> str:
    """In the form in which Postgres reads `bytea` from text."""
    body = message.model_dump_json(exclude_none=True).encode()
    return rf"\x{(body if len(body) < _PACKED_FROM_BYTES else zstandard.compress(body, _LEVEL)).hex()}"


def unpack(stored: bytes) -> bytes:
    """Its JSON."""
    return zstandard.decompress(stored) if stored.startswith(zstandard.FRAME_HEADER) else stored


def read_message(stored: bytes) -> Message:
    return parse_message(unpack(stored))
