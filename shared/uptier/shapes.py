"""Check JSON against a schema: a run's answer, or the arguments that a person has edited."""

from collections.abc import Iterator
from itertools import islice
from typing import Any

from jsonschema import Draft202012Validator, SchemaError
from jsonschema.validators import validator_for
from pydantic_core import from_json
from referencing import Registry
from referencing.exceptions import Unresolvable
from referencing.jsonschema import DRAFT202012

from uptier.errors import RefusedError

MAX_SCHEMA_BYTES = 100_000
_MOST_FAULTS = 5
_FAULT_CHARS = 300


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


def _references(schema: Any) -> Iterator[str]:
    if isinstance(schema, dict) and "$ref" in schema:
        yield schema["$ref"]
    for each in DRAFT202012.subresources_of(schema):
        yield from _references(each)


def faults(schema: dict[str, Any], value: Any) -> str | None:
    """The first few ways in which a value does not match. No reference is ever fetched."""
    kind = validator_for(schema, Draft202012Validator)
    validator = kind(schema, registry=Registry(), format_checker=kind.FORMAT_CHECKER)
    return "; ".join(map(_fault, islice(validator.iter_errors(value), _MOST_FAULTS))) or None


def _fault(error: Any) -> str:
    return f"at {error.json_path}, {error.message[-_FAULT_CHARS:]}"
