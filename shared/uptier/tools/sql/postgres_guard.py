"""Refuse the Postgres databases and roles for which a read-only transaction is not protection enough."""

import psycopg

from uptier.errors import ToolError

_IS_UPTIERS = "SELECT FROM pg_class WHERE relname = 'uptier_version'"

# A query can take on any role of the login's with set_config('role', ...), so all of them count.
_ROLES = "WITH roles AS (SELECT * FROM pg_roles WHERE pg_has_role(session_user, oid, 'MEMBER'))"

_POWERS = f"""{_ROLES}
    SELECT 1, 'is a superuser' FROM roles WHERE rolsuper
    UNION ALL
    SELECT 2, 'is a member of ' || rolname FROM roles WHERE rolname IN (
        'pg_read_server_files', 'pg_write_server_files', 'pg_execute_server_program',
        'pg_signal_backend', 'pg_read_all_stats')
    UNION ALL
    SELECT 3, 'can change replication slots' FROM roles WHERE rolreplication
    UNION ALL
    SELECT 4, 'can read password hashes' FROM roles
    WHERE has_column_privilege(oid, 'pg_authid', 'rolpassword', 'SELECT')
    UNION ALL
    -- Functions that Postgres or an extension withholds from PUBLIC, such as pg_read_file and lo_export.
    SELECT 5, 'can call ' || objoid::regproc FROM roles, pg_init_privs
    WHERE classoid = 'pg_proc'::regclass AND has_function_privilege(roles.oid, objoid, 'EXECUTE')
        AND 0 NOT IN (SELECT grantee FROM aclexplode(initprivs))
    UNION ALL
    -- Before version 16 a query can reset transaction_read_only, and no rollback undoes setval.
    SELECT 6, 'can change sequences, which Postgres before 16 cannot prevent' FROM roles, pg_sequence
    WHERE current_setting('server_version_num')::int < 160000
        AND has_sequence_privilege(roles.oid, seqrelid, 'USAGE, UPDATE')
    ORDER BY 1, 2 LIMIT 1
"""

_CAN_USE_DBLINK = f"""{_ROLES}
    SELECT FROM roles, pg_proc
    WHERE probin = '$libdir/dblink' AND has_function_privilege(roles.oid, pg_proc.oid, 'EXECUTE')
        AND has_schema_privilege(roles.oid, pronamespace, 'USAGE')
"""


def refuse_unsafe(connection: psycopg.Connection) -> None:
    if connection.execute(_IS_UPTIERS).rowcount:
        raise ToolError("This is Uptier's own database, which agents may never read.")
    if power := connection.execute(_POWERS).fetchone():
        raise ToolError(
            f"This database's role is refused as too powerful: it {power[1]}. "
            "An administrator must create a reader, and put it in the URL:\n"
            "CREATE ROLE uptier_reader LOGIN PASSWORD '...';\n"
            "GRANT SELECT ON ALL TABLES IN SCHEMA public TO uptier_reader;"
        )
    if connection.execute(_CAN_USE_DBLINK).rowcount:
        raise ToolError(
            "This database's role is refused: it can call dblink, which writes outside the transaction. "
            "An administrator must move that extension to a schema that the role cannot use, "
            "or revoke EXECUTE on its functions."
        )
