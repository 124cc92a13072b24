"""What jsonschema says of a schema, and of a value against it."""

from collections.abc import Iterator
from datetime import datetime, time, timedelta
from fractions import Fraction
from functools import cache, partial
from itertools import islice
from math import isfinite
from typing import Any

from jsonschema import Draft202012Validator, FormatChecker, SchemaError, ValidationError
from jsonschema.validators import extend, validator_for
from pydantic import AnyUrl, TypeAdapter
from pydantic_core import from_json
from referencing import Registry
from referencing.exceptions import Unresolvable
from referencing.jsonschema import DRAFT202012

from uptier.errors import RefusedError

MAX_SCHEMA_BYTES = 100_000
_MOST_FAULTS = 5
_FAULT_CHARS = 300
_FORMATS = {"date-time": datetime, "time": time, "duration": timedelta, "uri": AnyUrl}
"""By itself, jsonschema lets any text pass as one of these."""


def check_schema(text: str) -> None:
    if len(text.encode()) > MAX_SCHEMA_BYTES:
        raise RefusedError(f"The answer's schema is over the limit of {MAX_SCHEMA_BYTES:,} bytes.")
    try:
        schema = from_json(text)
        validator_for(schema, Draft202012Validator).check_schema(schema)
        resolver = Registry[Any]().resolver_with_root(DRAFT202012.create_resource(schema))
        for reference in _references(schema):
            resolver.lookup(reference)
    except (ValueError, RecursionError):
        raise RefusedError("The answer's schema is nested too deeply.") from None
    except SchemaError as error:
        raise RefusedError(f"The answer's schema is not valid: {_fault(error)}") from None
    except Unresolvable as error:
        raise RefusedError(f"The answer's schema refers to {error.ref}, which is not a part of it.") from None
    except (TypeError, AttributeError, OverflowError):  # what jsonschema does not check before it uses it
        raise RefusedError(
            "The answer's schema is not valid: check its $schema, $id, $ref, $defs and patterns."
        ) from None


def _references(schema: Any) -> Iterator[str]:
    if isinstance(schema, dict) and "$ref" in schema:
        yield schema["$ref"]
    for each in DRAFT202012.subresources_of(schema):
        yield from _references(each)


def faults(schema: dict[str, Any], value: Any) -> str | None:
    """The first few ways in which a value does not match. No reference is ever fetched."""
    kind = _exact(validator_for(schema, Draft202012Validator))
    # A reference to the root would read `$schema` again, and go back to the plain validator.
    bare = {key: each for key, each in schema.items() if key != "$schema"}
    validator = kind(bare, registry=Registry(), format_checker=_formats())
    return "; ".join(map(_fault, islice(validator.iter_errors(value), _MOST_FAULTS))) or None


@cache
def _exact(kind: Any) -> Any:
    return extend(kind, {"multipleOf": _multiple_of})  # type: ignore[no-untyped-call]


def _multiple_of(validator: Any, unit: float, value: Any, _schema: Any) -> Iterator[ValidationError]:
    """As the numbers are written: in binary, 19.99 is no multiple of 0.01."""
    if not validator.is_type(value, "number"):
        return
    if (isinstance(value, float) and not isfinite(value)) or Fraction(str(value)) % Fraction(str(unit)):
        yield ValidationError(f"{value} is not a multiple of {unit}")


@cache
def _formats() -> FormatChecker:
    checker = FormatChecker()
    for name, kind in _FORMATS.items():
        checker.checks(name, raises=ValueError)(partial(_is_read_by, TypeAdapter(kind)))
    return checker


def _is_read_by(adapter: TypeAdapter[Any], value: object) -> bool:
    return not isinstance(value, str) or adapter.validate_strings(value, strict=True) is not None


def _fault(error: Any) -> str:
    return f"at {error.json_path}, {error.message[-_FAULT_CHARS:]}"
