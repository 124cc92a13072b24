"""What a fact says, apart from how it is worded. Two facts with one gist are a repeat."""

import hashlib
import unicodedata


def gist_of(text: str) -> str:
    words = unicodedata.normalize("NFKC", text).casefold().rstrip(".!").split()
    return hashlib.blake2b(" ".join(words).encode(), digest_size=16).hexdigest()
