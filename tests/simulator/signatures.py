"""Thinking signatures, which tie a block to its text, its account and the prompt that came before it."""

import secrets
from hashlib import blake2b


class Signer:
    """Signs for one account. It remembers nothing but its key, so a long benchmark does not grow it."""

    def __init__(self) -> None:
        self._key = secrets.token_bytes(16)

    def sign(self, thinking: str, prefix_digest: int) -> str:
        prefix = _spell(prefix_digest)
        return prefix + self._seal(prefix, thinking)

    def issued(self, signature: str, thinking: str) -> bool:
        return signature[16:] == self._seal(signature[:16], thinking)

    def follows(self, signature: str, prefix_digest: int) -> bool:
        return signature.startswith(_spell(prefix_digest))

    def _seal(self, prefix: str, thinking: str) -> str:
        content = (prefix + thinking).encode(errors="surrogatepass")
        return blake2b(content, key=self._key, digest_size=16).hexdigest()


def _spell(digest: int) -> str:
    return f"{digest % 2**64:016x}"
