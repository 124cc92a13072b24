"""Tools that read the databases named in the settings."""

from uptier.tools.sql.toolset import sql_tools

__all__ = ["sql_tools"]
