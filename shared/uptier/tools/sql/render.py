"""Tables and rows as text for a model."""

import re
from decimal import Decimal

from uptier.tools.sql.reader import MAX_RESULT_CHARACTERS, MAX_ROWS, ForeignKey, Result, Table, Value

MAX_LISTING_CHARACTERS = 20_000
"""A longer list of tables gives only their names."""

# Bare, these would break the CSV, go unseen, or pass for a NULL or a blob.
_NEEDS_QUOTES = re.compile(r'[",\r\n]|^\s|\s$|^$|^NULL$|^<blob')


def listing(dialect: str, tables: list[Table]) -> str:
    if not tables:
        return f"{dialect} database. It has no tables that you may read."
    lines = "\n".join(f"{table.name}({', '.join(_definitions(table, detailed=False))})" for table in tables)
    if len(lines) <= MAX_LISTING_CHARACTERS:
        return f"{dialect} database. Tables:\n{lines}"
    names = "\n".join(table.name for table in tables)
    return f"{dialect} database. Call describe_table for columns. Tables:\n{names}"


def description(table: Table) -> str:
    lines = [table.name + _comment(table.comment), *_definitions(table, detailed=True)]
    return "\n  ".join(lines)


def rows(result: Result, max_value_characters: int | None = None) -> str:
    """CSV with a header. A cut is announced above it, since a long result is read a page at a time."""
    lines = [",".join(map(_cell, result.header))]
    size = len(lines[0])
    for count, row in enumerate(result.rows):
        line = ",".join(_cell(value, max_value_characters) for value in row)
        size += 1 + len(line)
        if count == MAX_ROWS or size > MAX_RESULT_CHARACTERS:
            if count:
                cut = f"only the first {count:,} rows are shown, and there are more. Filter or aggregate."
            else:
                cut = "only the start of the first row is shown. Read long values in parts with substr()."
                lines.append(line[: len(line) - (size - MAX_RESULT_CHARACTERS)])
            return "\n".join([f"Incomplete result: {cut}", *lines])
        lines.append(line)
    return "\n".join(lines) if len(lines) > 1 else f"{lines[0]}\n(no rows)"


def _cell(value: Value, max_characters: int | None = None) -> str:
    match value:
        case None:
            return "NULL"
        case bool():
            return str(value).lower()
        case int() | float():
            return f"{Decimal(repr(value)):f}"
        case bytes():
            return f"<blob of {len(value)} bytes>"
    if max_characters and len(value) > max_characters:
        value = f"{value[:max_characters]}... ({len(value)} characters)"
    return '"' + value.replace('"', '""') + '"' if _NEEDS_QUOTES.search(value) else value


def _definitions(table: Table, *, detailed: bool) -> list[str]:
    """The table's columns and keys, much as CREATE TABLE would list them."""
    definitions = []
    for column in table.columns:
        words = [column.name, column.type, "not null" if detailed and column.not_null else ""]
        words += [_references(key) for key in table.foreign_keys if key.columns == [column.name]]
        definitions.append(" ".join(filter(None, words)) + (_comment(column.comment) if detailed else ""))
    if detailed and table.primary_key:
        definitions.append(f"primary key ({', '.join(table.primary_key)})")
    composite = (key for key in table.foreign_keys if len(key.columns) > 1)
    return definitions + [f"foreign key ({', '.join(key.columns)}) {_references(key)}" for key in composite]


def _references(key: ForeignKey) -> str:
    return f"references {key.table}({', '.join(key.targets)})"


def _comment(text: str | None) -> str:
    return f" -- {text}" if text else ""
