"""The `[mcp.NAME]` sections of `uptier.toml`."""

import re
from typing import Annotated, Self

from pydantic import AfterValidator, Field, field_validator, model_validator

from uptier_schemas.base import Contract


def _shaped(pattern: str, advice: str) -> AfterValidator:
    def check(value: str) -> str:
        if not re.fullmatch(pattern, value):
            raise ValueError(advice)
        return value

    return AfterValidator(check)


_NOT_A_NAME = "it must be the name of a variable, not its value"
_Variable = Annotated[str, _shaped(r"[A-Za-z_][A-Za-z0-9_]*", _NOT_A_NAME)]
# Many tokens would pass for a name in small letters, and an error would then quote one.
_KeyVariable = Annotated[str, _shaped(r"[A-Z_][A-Z0-9_]*", f"{_NOT_A_NAME}, and in capitals")]
_Header = Annotated[str, _shaped(r"[A-Za-z0-9_-]+", "it must be the name of a header")]
_Url = Annotated[
    str,
    _shaped(r"https?://[^\s/@?#]+([/?]\S*)?", "it must look like https://host/mcp, with no password in it"),
]


class McpToolConfig(Contract):
    """How a tool of an MCP server is treated. In `[mcp.NAME]` itself, these hold for all of its tools."""

    needs_approval: bool | None = Field(
        None, description="A person approves each call. Unset: yes, but see `trust_hints`."
    )
    read_only: bool | None = Field(None, description="It changes nothing, so it is safe to run again.")
    idempotent: bool | None = Field(None, description="It is safe to run again.")
    local_only: bool | None = Field(None, description="Calling it makes the session `local_only`.")
    timeout_seconds: float | None = Field(
        None, gt=0, le=7 * 86_400, description="The longest that a call may take. Unset: 600."
    )
    min_tier: str | None = Field(None, description="The lowest tier that may call it.")


class McpConfig(McpToolConfig):
    """An MCP server whose tools agents may call. It has a `command` or a `url`."""

    command: str | None = Field(
        None, min_length=1, description="The program of a stdio server. It runs in the config's folder."
    )
    args: list[str] = Field([], description="Its arguments.")
    env: list[_Variable] = Field([], description="The names of the variables that are passed on to it.")
    url: _Url | None = Field(None, repr=False, description="The address of a streamable HTTP server.")
    token_env: _KeyVariable | None = Field(None, description="The variable that holds its bearer token.")
    headers_env: dict[_Header, _KeyVariable] = Field(
        {}, description="Headers to send, each with the variable that holds its value."
    )
    # A step's lease outlasts its tool's time-out by a minute, and connecting must fit into that.
    connect_seconds: float = Field(
        15, gt=0, le=45, description="How long the server may take to start and list its tools."
    )
    trust_hints: bool = Field(
        False,
        description="Believe the server on which tools are read-only or idempotent. "
        "The read-only ones then need no approval.",
    )
    tools: dict[str, McpToolConfig] = Field(
        {}, description="Settings for single tools, by the server's names for them."
    )

    @property
    def variables(self) -> list[str]:
        """Those that are read on the server's behalf."""
        return [*self.env, *self.headers_env.values(), *filter(None, [self.token_env])]

    def rules_for(self, tool: str | None) -> McpToolConfig:
        """A tool's own settings, over the server's."""
        own = self.tools[tool].model_dump(exclude_none=True) if tool in self.tools else {}
        return McpToolConfig(**self.model_dump(include=set(McpToolConfig.model_fields)) | own)

    @field_validator("env", mode="before")
    @classmethod
    def _holds_no_values(cls, env: object) -> object:
        if isinstance(env, dict):  # as other programs have it
            raise ValueError(
                'it is a list of names, such as ["API_KEY"], whose values are in the environment'
            )
        return env

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if (self.command is None) == (self.url is None):
            raise ValueError("set either command or url")
        if self.url and (self.args or self.env):
            raise ValueError("args and env go with a command, not a url")
        if self.command and (self.token_env or self.headers_env):
            raise ValueError("token_env and headers_env go with a url, not a command")
        if self.token_env and "authorization" in map(str.lower, self.headers_env):
            raise ValueError("token_env sets the Authorization header, so headers_env cannot")
        return self
