"""Names, input schemas and results, between what MCP servers send and what providers take."""

import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from jsonschema import Draft202012Validator
from mcp_types import CallToolResult

from uptier.tools.mcp.names import parameter_name, server_of, tool_name
from uptier.tools.mcp.results import as_text
from uptier.tools.mcp.schemas import UnfitError, mend, restore
from uptier.tools.mcp.variables import Variables
from uptier_schemas.mcp import McpConfig

TEXT, NUMBER = {"type": "string"}, {"type": "number"}
KEYWORDS = ["type", "properties", "required", "items", "anyOf", "allOf", "$ref", "definitions", "$defs", "a"]
ANYTHING = st.recursive(
    st.sampled_from([None, True, 1, "a", "array", "object", "#", "#/definitions/a", "#/anyOf/0", {}]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(KEYWORDS), inner, max_size=3),
    max_leaves=8,
)


def holding(**properties):
    return {"type": "object", "properties": properties}


def nested(depth):
    return holding(a=nested(depth - 1)) if depth else TEXT


@settings(max_examples=50)
@given(st.sets(st.tuples(st.sampled_from(["a", "a_b", "c" * 32]), st.text("_.b조", max_size=40)), max_size=8))
def test_names_are_portable_unique_and_lead_back_to_their_server(tools):
    names = {tool_name(server, tool): server for server, tool in tools}

    assert len(names) == len(tools)
    for name, server in names.items():
        assert re.fullmatch(r"[a-zA-Z0-9_-]{1,64}", name) and server_of(name, names.values()) == server


@pytest.mark.parametrize(
    ("given_schema", "mended"),
    [
        ({}, holding()),
        ({"$schema": "http://json-schema.org/draft-07/schema#", "properties": None}, holding()),
        (holding(a={"type": "array", "required": True}), holding(a={"type": "array", "items": {}})),
        (
            holding(a={"items": [TEXT], "additionalItems": False}),
            holding(a={"prefixItems": [TEXT], "items": False}),
        ),
        (holding(a={"minimum": 0, "exclusiveMinimum": True}), holding(a={"exclusiveMinimum": 0})),
        (holding(required=TEXT, a={"pattern": r"^\p{L}+$", "default": None}),) * 2,
        (
            holding(a={"$ref": "#/definitions/b"}) | {"definitions": {"b": TEXT}},
            holding(a={"$ref": "#/$defs/b"}) | {"$defs": {"b": TEXT}},
        ),
        (
            {"$ref": "#/$defs/b", "$defs": {"b": holding(a=TEXT)}},
            holding(a=TEXT) | {"$defs": {"b": holding(a=TEXT)}},
        ),
        (
            {"allOf": [holding(a=TEXT) | {"required": ["a"]}, holding(b=TEXT)]},
            holding(a=TEXT, b=TEXT) | {"required": ["a"]},
        ),
        (
            {
                "oneOf": [
                    holding(a=TEXT, b=TEXT) | {"required": ["a", "b"]},
                    holding(a=NUMBER) | {"required": ["a"]},
                ]
            },
            holding(a={"anyOf": [TEXT, NUMBER]}, b=TEXT) | {"required": ["a"]},
        ),
    ],
)
def test_a_schema_is_mended(given_schema, mended):
    assert mend(given_schema) == mended


@pytest.mark.parametrize(
    ("schema", "message"),
    [
        (holding(a={"type": "text"}), r"not valid JSON Schema at \$.properties.a.type"),
        (holding(a={"$ref": "#/$defs/lost"}), "not in it"),
        ({"$ref": "#"}, "defined by itself"),
        (nested(40), "more than 32 deep"),
        ({"description": "x" * 100_000}, "100,000 bytes"),
    ],
)
def test_a_schema_past_mending_is_refused(schema, message):
    with pytest.raises(UnfitError, match=message):
        mend(schema)


@given(st.dictionaries(st.sampled_from(KEYWORDS), ANYTHING, max_size=3))
def test_any_schema_is_either_refused_or_made_acceptable(schema):
    try:
        mended = mend(schema)
    except UnfitError as error:
        assert str(error).startswith("its input schema")
    else:
        Draft202012Validator.check_schema(mended)
        assert mended["type"] == "object" and not mended.keys() & {"anyOf", "allOf", "oneOf", "$ref"}


def test_a_parameter_that_had_to_be_renamed_gets_its_name_back():
    schema = {"anyOf": [holding(**{"$filter": TEXT, "_filter": TEXT}) | {"required": ["$filter"]}]}

    mended = mend(schema)

    assert mended["required"] == [parameter_name("$filter")] != ["$filter"]
    assert restore(dict.fromkeys(mended["properties"], 1), schema) == {"$filter": 1, "_filter": 1}


@pytest.mark.parametrize(
    ("content", "structured", "text"),
    [
        ([], None, "Done."),
        ([], {"합계": 1}, '{"합계":1}'),
        (["One row."], {"rows": [1]}, 'One row.\n{"rows":[1]}'),
        (['{"a": 1}'], {"a": 1}, '{"a": 1}'),
        (["1", "2"], {"result": [1, 2]}, "1\n2"),
        ([{"type": "resource_link", "name": "Q3", "uri": "file:///q3"}], None, "[Link to Q3: file:///q3]"),
        ([{"type": "resource", "resource": {"uri": "a:b", "text": "Hi"}}], None, "[Resource a:b]\nHi"),
        (
            [{"type": "resource", "resource": {"uri": "a:b", "blob": "AAA="}}],
            None,
            "[Not shown, as it is not text: resource a:b, of unknown type, 2 bytes]",
        ),
    ],
)
def test_a_result_becomes_text_with_nothing_lost_or_doubled(content, structured, text):
    blocks = [{"type": "text", "text": each} if isinstance(each, str) else each for each in content]

    assert as_text(CallToolResult(content=blocks, structured_content=structured)) == text


def test_a_secret_is_hidden_even_when_only_its_core_is_quoted(monkeypatch):
    values = {"A": "Bearer abcdefgh1", "B": "postgresql://me:abcdefgh2@db/x", "C": "1"}
    for name, value in values.items():
        monkeypatch.setenv(name, value)
    variables = Variables(McpConfig(command="x", env=list(values)))

    assert variables.hide("1: abcdefgh1, abcdefgh2") == "1: [$A], [$B]"
    assert variables.hide_in_schema(holding(a={"default": "abcdefgh1"})) == holding(a={"default": "[$A]"})
