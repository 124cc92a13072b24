"""Mend a tool's input schema into one that providers accept: JSON Schema 2020-12, with a plain object on top.

A mended schema may allow more than the server's own, against which the server still checks the arguments.
"""

from collections.abc import Iterator
from typing import Any
from urllib.parse import unquote

from jsonschema import Draft202012Validator, FormatChecker, SchemaError
from pydantic_core import to_json

from uptier.tools.mcp.names import parameter_name

Schema = dict[str, Any]

MAX_SCHEMA_BYTES = 100_000
MAX_SCHEMA_DEPTH = 32
_MAX_BRANCHES = 1000
_CHOICES = ("anyOf", "oneOf")
_KEPT_ON_TOP = ("description", "additionalProperties", "patternProperties", "$defs")
_HOLD_NAMED = ("properties", "patternProperties", "dependentSchemas", "$defs", "definitions")
_HOLD_LISTED = ("allOf", *_CHOICES, "prefixItems")
_HOLD_ONE = ("items", "additionalProperties", "propertyNames", "contains", "not", "if", "then", "else")


class UnfitError(ValueError):
    """The schema cannot be mended."""


def mend(schema: Schema) -> Schema:
    if len(to_json(schema)) > MAX_SCHEMA_BYTES:
        raise UnfitError(f"its input schema is over the limit of {MAX_SCHEMA_BYTES:,} bytes")
    references: list[str] = []
    root = _modern(schema, references, 0)
    try:
        # Without the formats, by which a pattern would have to suit Python and not JavaScript.
        Draft202012Validator.check_schema(root, format_checker=FormatChecker([]))
    except SchemaError as error:
        raise UnfitError(f"its input schema is not valid JSON Schema at {error.json_path}") from None
    if definitions := root.pop("definitions", None):
        root["$defs"] = definitions | root.get("$defs", {})
    for reference in references:
        _resolve(root, reference)
    properties, required = _fields(root, root, iter(range(_MAX_BRANCHES)), 0)
    mended = {"type": "object", "properties": {parameter_name(name): it for name, it in properties.items()}}
    mended |= {"required": [parameter_name(name) for name in required]} if required else {}
    mended |= {key: root[key] for key in _KEPT_ON_TOP if key in root}
    for reference in references:  # one may point into what has been merged
        _resolve(mended, reference)
    return mended


def restore(arguments: dict[str, Any], schema: Schema) -> dict[str, Any]:
    """A model's arguments, under the names that the server's own schema has."""
    names = {parameter_name(name): name for name in _property_names(schema)}
    return {names.get(name, name): value for name, value in arguments.items()}


def _property_names(part: object) -> Iterator[str]:
    if isinstance(part, dict) and isinstance(part.get("properties"), dict):
        yield from part["properties"]
    if isinstance(part, dict | list):
        for each in part.values() if isinstance(part, dict) else part:
            yield from _property_names(each)


def _modern(schema: Any, references: list[str], depth: int) -> Any:
    """A copy with the forms of older drafts rewritten. Its references are added to `references`."""
    if not isinstance(schema, dict):
        return schema
    if depth > MAX_SCHEMA_DEPTH:
        raise UnfitError(f"its input schema is nested more than {MAX_SCHEMA_DEPTH} deep")
    new = {key: value for key, value in schema.items() if value is not None or key in ("const", "default")}
    for key in ("$schema", "$id"):
        new.pop(key, None)
    if isinstance(new.get("required"), bool):
        del new["required"]
    for flag, bound in (("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")):
        if isinstance(new.get(flag), bool) and new.pop(flag) and bound in new:
            new[flag] = new.pop(bound)
    if isinstance(new.get("items"), list):
        new["prefixItems"], new["items"] = new["items"], new.pop("additionalItems", {})
    if new.get("type") == "array":
        new.setdefault("items", {})
    if isinstance(reference := new.get("$ref"), str):
        if reference.startswith("#/definitions/"):
            new["$ref"] = reference.replace("definitions", "$defs", 1)
        references.append(new["$ref"])
    for key, value in new.items():
        if key in _HOLD_NAMED and isinstance(value, dict):
            new[key] = {name: _modern(each, references, depth + 1) for name, each in value.items()}
        elif key in _HOLD_LISTED and isinstance(value, list):
            new[key] = [_modern(each, references, depth + 1) for each in value]
        elif key in _HOLD_ONE:
            new[key] = _modern(value, references, depth + 1)
    return new


def _resolve(root: Schema, reference: str) -> Any:
    start, *path = unquote(reference).split("/")
    place: Any = {"#": root}
    try:
        for step in (start, *path):
            place = place[
                int(step) if isinstance(place, list) else step.replace("~1", "/").replace("~0", "~")
            ]
    except (LookupError, TypeError, ValueError):
        raise UnfitError(f"its input schema refers to {reference[:200]!r}, which is not in it") from None
    return place


def _fields(schema: Any, root: Schema, allowance: Iterator[int], depth: int) -> tuple[Schema, list[str]]:
    """The properties of an object in any of its branches, and those that all of them require."""
    if not isinstance(schema, dict):
        return {}, []
    if depth > MAX_SCHEMA_DEPTH or next(allowance, None) is None:
        raise UnfitError("its input schema is defined by itself, or has too many branches")
    properties, required = dict(schema.get("properties", {})), list(schema.get("required", []))
    referred = [_resolve(root, schema["$ref"])] if "$ref" in schema else []
    groups = [[each] for each in (*referred, *schema.get("allOf", []))]
    for group in (*groups, *(schema[key] for key in _CHOICES if key in schema)):
        branches = [_fields(each, root, allowance, depth + 1) for each in group]
        forms: dict[str, dict[bytes, Any]] = {}
        for found, _ in branches:
            for name, form in found.items():
                forms.setdefault(name, {})[to_json(form)] = form
        for name, by_text in forms.items():
            first, *others = by_text.values()
            properties.setdefault(name, {"anyOf": [first, *others]} if others else first)
        required += [name for name in branches[0][1] if all(name in needed for _, needed in branches)]
    return properties, list(dict.fromkeys(required))
