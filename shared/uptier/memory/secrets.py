"""Finds what must never be remembered: card numbers, passwords, keys and resident registration numbers."""

import re
import unicodedata

PATTERNS = {
    "a card number": r"(?<!\d)\d{4}(?:[ -]?\d{4}){3}(?!\d)",
    "a resident registration number": r"(?<!\d)\d\d[01]\d[0-3]\d ?-? ?[1-8]\d{6}(?!\d)",
    "a password": r"(?:password is|password:|비밀번호는|비번은) ?[!-~]{4}",
    "a PIN": r"\bpin(?: is|:)? \d{4}",
    "an API key": r"\bsk-[\w-]{16}|\bAKIA\w{16}",
}


def find_secret(text: str) -> str | None:
    """The kind of secret that `text` holds, such as "a password", for a refusal. It never quotes it."""
    text = unicodedata.normalize("NFKC", text)
    return next((kind for kind, pattern in PATTERNS.items() if re.search(pattern, text, re.I)), None)
