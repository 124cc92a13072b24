"""How a rule refuses a request."""

from .script import Fault, Json


class RejectedError(Exception):
    """The real API would refuse this request. `details` join the error object on the OpenAI wire."""

    def __init__(self, message: str, status: int = 400, type: str | None = None, **details: object) -> None:
        super().__init__(message)
        self.fault = Fault(status, type, message)
        self.details = details


def check_fields(value: Json, path: str, required: set[str], allowed: set[str]) -> None:
    if not isinstance(value, dict):
        raise RejectedError(f"{path}: Input should be an object")
    if allowed.issuperset(value) and value.keys() >= required:
        return
    parent = f"{path}." if path else ""
    if missing := required - value.keys():
        raise RejectedError(f"{parent}{min(missing)}: Field required")
    raise RejectedError(f"{parent}{min(value.keys() - allowed)}: Extra inputs are not permitted")
