"""A gate's row. Whoever holds it may change its line."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, fields

from sqlalchemy import Update, func, update
from sqlalchemy.dialects.postgresql import insert

from uptier.sharing.gate import Gate
from uptier.store.query import Connection, Query, Statement, arg
from uptier.store.tables import gates

_COLUMNS = [gates.c[each.name] for each in fields(Gate)]


@Query
def _hold() -> Statement:
    new = insert(gates).values(id=arg("id"))
    held = new.on_conflict_do_update(index_elements=gates.primary_key, set_={"passed": gates.c.passed})
    return held.returning(
        *_COLUMNS,
        func.date_part("epoch", func.clock_timestamp()).label("now"),
        # Nobody should wait for the disk behind this lock. A call's reservation, which follows, flushes it.
        func.set_config("synchronous_commit", "off", True).label("unflushed"),
    )


@Query
def _write_back() -> Update:
    values = {column: arg(column.name, column.type) for column in _COLUMNS[1:]}
    return update(gates).where(gates.c.id == arg("id")).values(values)


@contextmanager
def hold(connection: Connection, gate_id: str) -> Iterator[tuple[Gate, float]]:
    """A transaction, with the gate and the time. Changes to the gate are kept."""
    with connection.transaction():
        [(*state, now, _)] = _hold(connection, id=gate_id)
        yield (gate := Gate(*state)), now
        _write_back(connection, **asdict(gate))
