"""Hold a request's body to its limits as it arrives, before anything parses it."""

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.types import Message, Receive

# Parsed, a JSON value of three bytes takes a hundred, and a thousand if it is wrong.
MAX_VALUES = 100_000
MAX_VALUES_IN_A_BATCH = 3_000_000


class Values:
    """Counts the commas and opening brackets of JSON that comes in pieces, but not those in its strings."""

    def __init__(self) -> None:
        self.count = 0
        self._escape, self._is_in_string = b"", False

    def add(self, piece: bytes) -> None:
        piece = (self._escape + piece).replace(b"\\\\", b"").replace(b'\\"', b"")
        self._escape = b"\\" if piece.endswith(b"\\") else b""
        parts = piece.split(b'"')
        is_wide = b"\0" in piece  # in UTF-16, a byte does not tell where a string ends
        bare = piece if is_wide else b"".join(parts[self._is_in_string :: 2])
        self._is_in_string ^= len(parts) % 2 == 0
        self.count += sum(map(bare.count, b",[{"))


def limited(request: Request, receive: Receive, max_bytes: int) -> Receive:
    """FastAPI would take any error but an `HTTPException` for a malformed body."""
    received, values = 0, Values()
    is_json = "json" in request.headers.get("content-type", "json").partition(";")[0].lower()
    max_values = MAX_VALUES_IN_A_BATCH if request.scope["path"] == "/v1/batches" else MAX_VALUES

    def check(size: int) -> None:
        if size > max_bytes:
            raise HTTPException(413, f"The request is over the limit of {max_bytes / 1e6:g} MB.")

    async def counting() -> Message:
        nonlocal received
        message = await receive()
        check(received := received + len(piece := message.get("body", b"")))
        if is_json:
            values.add(piece)
        if values.count > max_values:
            raise HTTPException(413, f"The request is over the limit of {max_values:,} JSON values.")
        return message

    check(int(request.headers.get("content-length", 0)))
    return counting
