"""Secrets and signatures, as the Standard Webhooks specification has them."""

import hmac
from base64 import b64decode, b64encode
from secrets import token_bytes

_PREFIX = "whsec_"


def new_secret() -> str:
    return _PREFIX + b64encode(token_bytes(32)).decode()


def signed_headers(secrets: list[str], message_id: str, timestamp: int, body: bytes) -> dict[str, str]:
    content = f"{message_id}.{timestamp}.".encode() + body
    digests = (hmac.digest(b64decode(each.removeprefix(_PREFIX)), content, "sha256") for each in secrets)
    return {
        "webhook-id": message_id,
        "webhook-timestamp": str(timestamp),
        "webhook-signature": " ".join(f"v1,{b64encode(each).decode()}" for each in digests),
    }
