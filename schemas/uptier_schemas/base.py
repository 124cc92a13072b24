"""What every contract has in common."""

from decimal import Decimal
from hashlib import sha256
from typing import Annotated
from zoneinfo import ZoneInfo

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, PlainSerializer
from pydantic_core import to_json


class Contract(BaseModel):
    """Immutable, and strict about unknown fields, so that a misspelling is an error."""

    # Validators are built on first use: a command touches few contracts and should start quickly.
    model_config = ConfigDict(
        frozen=True, extra="forbid", defer_build=True, allow_inf_nan=False, hide_input_in_errors=True
    )


Amount = Decimal | int | float | str
"""Of dollars, as a caller may give it."""
Usd = Annotated[Decimal, Field(ge=0, le=10**12, decimal_places=100)]
Money = Annotated[Decimal, PlainSerializer(float, when_used="json")]
Name = Annotated[str, Field(pattern=r"^[A-Za-z][A-Za-z0-9_-]{0,63}$")]


def _known_zone(name: str) -> str:
    try:
        return ZoneInfo(name).key
    except (KeyError, ValueError, OSError):
        raise ValueError('it must be an IANA time zone, such as "Asia/Seoul"') from None


TimeZone = Annotated[str, AfterValidator(_known_zone)]


def digest(*content: object) -> str:
    return sha256(to_json(content)).hexdigest()[:32]


def well_formed(text: str) -> str:
    """Replace lone surrogates, which UTF-8 cannot hold."""
    return text if text.isascii() else text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def storable(text: str) -> str:
    """Also replace NUL characters, which Postgres cannot hold."""
    return well_formed(text).replace("\0", "\ufffd")
