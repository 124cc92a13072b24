"""A tool's result as the text that a model reads."""

import json

from mcp_types import (
    AudioContent,
    CallToolResult,
    ContentBlock,
    ImageContent,
    ResourceLink,
    TextContent,
    TextResourceContents,
)


def as_text(result: CallToolResult) -> str:
    parts = [_described(block) for block in result.content]
    texts = [block.text for block in result.content if isinstance(block, TextContent)]
    if result.structured_content is not None and not _repeats(result.structured_content, texts):
        parts.append(json.dumps(result.structured_content, ensure_ascii=False, separators=(",", ":")))
    return "\n".join(parts) or ("The tool failed, and gave no reason." if result.is_error else "Done.")


def _described(block: ContentBlock) -> str:
    if isinstance(block, TextContent):
        return block.text
    if isinstance(block, ImageContent | AudioContent):
        return _left_out(block.type, block.mime_type, block.data)
    if isinstance(block, ResourceLink):
        return f"[Link to {block.name}: {block.uri}] {block.description or ''}".rstrip()
    resource = block.resource
    if isinstance(resource, TextResourceContents):
        return f"[Resource {resource.uri}]\n{resource.text}"
    return _left_out(f"resource {resource.uri}", resource.mime_type, resource.blob)


def _left_out(what: str, mime_type: str | None, base64: str) -> str:
    size = len(base64.rstrip("=")) * 3 // 4
    return f"[Not shown, as it is not text: {what}, {mime_type or 'of unknown type'}, {size:,} bytes]"


def _repeats(structured: object, texts: list[str]) -> bool:
    """Servers send most results in both forms, and wrap what is not an object as its `result`."""
    values = [_parsed(text) for text in texts]
    forms = [texts, values, *texts, *values] if texts else []
    return any(structured in (form, {"result": form}) for form in forms)


def _parsed(text: str) -> object:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return text
