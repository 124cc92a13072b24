"""`@tool`: a typed function that agents can call."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Generic, ParamSpec, TypeVar, get_type_hints, overload

from pydantic import BaseModel, ConfigDict, PydanticUserError, ValidationError, create_model
from pydantic.json_schema import GenerateJsonSchema

from uptier.errors import ConfigError, InvalidArgumentsError, UptierError
from uptier_schemas.snapshot import ToolSpec

P = ParamSpec("P")
R = TypeVar("R")

DEFAULT_TIMEOUT_SECONDS = 600


class ToolInterruptedError(UptierError):
    """Its process was killed or died, or its server was lost. How far the tool got is not known."""

    code = "tool_interrupted"

    def __init__(self, message: str, *, timed_out: bool = False) -> None:
        super().__init__(message)
        self.timed_out = timed_out


class Context:
    """A parameter of such a type is filled in by Uptier. The model never sees it."""


@dataclass(frozen=True)
class ToolContext(Context):
    """Given to a tool that has a parameter of this type."""

    idempotency_key: str
    """The same for every attempt at one call, and for no other call."""
    run_id: str
    tenant: str
    user: str | None


def _is_context(hint: object) -> bool:
    return isinstance(hint, type) and Context in hint.__mro__


class _WithoutTitles(GenerateJsonSchema):
    """Titles repeat the names, and every call would pay for them."""

    def field_title_should_be_set(self, schema: object) -> bool:
        return False


class Tool(Generic[P, R]):
    """A function with its schema. Calling it calls the function."""

    def __init__(self, function: Callable[P, R], **options: Any) -> None:
        self.function = function
        self.name = function.__name__
        self._options = options

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        return self.function(*args, **kwargs)

    @property
    def marks(self) -> dict[str, bool]:
        return {
            name: self._options[name] for name in ("read_only", "repeatable", "local_only", "needs_approval")
        }

    @cached_property
    def spec(self) -> ToolSpec:
        try:
            parameters = self._arguments.model_json_schema(schema_generator=_WithoutTitles)
            del parameters["title"]
            description = inspect.getdoc(self.function) or self.name
            return ToolSpec(name=self.name, description=description, parameters=parameters, **self._options)
        except ValidationError as error:
            problem = error.errors()[0]
            raise ConfigError(f"Tool {self.name!r}, {problem['loc'][0]}: {problem['msg']}.") from None
        except (PydanticUserError, NameError) as error:
            cause = str(error).partition("\n")[0]
            raise ConfigError(f"Tool {self.name!r} has a parameter that JSON cannot carry: {cause}") from None

    def bind(self, arguments: bytes, context: Context) -> dict[str, Any]:
        """The function's keyword arguments, checked and converted from a model's JSON."""
        try:
            values = self._arguments.model_validate_json(arguments)
        except ValidationError as error:
            problems = (f"{'.'.join(map(str, each['loc']))}: {each['msg']}" for each in error.errors()[:10])
            raise InvalidArgumentsError(
                f"Invalid arguments for {self.name}. {'; '.join(problems)}."
            ) from None
        return {
            name: context if _is_context(hint) else getattr(values, f"p_{name}")
            for name, hint in self._hints.items()
        }

    @cached_property
    def _hints(self) -> dict[str, Any]:
        hints = get_type_hints(self.function, include_extras=True)
        parameters = inspect.signature(self.function).parameters
        for name, parameter in parameters.items():
            if name not in hints or parameter.kind not in (
                parameter.POSITIONAL_OR_KEYWORD,
                parameter.KEYWORD_ONLY,
            ):
                raise ConfigError(f"Tool {self.name!r}: make {name!r} a named parameter with a type.")
        return {name: hints[name] for name in parameters}

    @cached_property
    def _arguments(self) -> type[BaseModel]:
        parameters = inspect.signature(self.function).parameters
        # Fields go by alias, so that a parameter may be called `schema` or `copy` like pydantic's methods.
        fields: dict[str, Any] = {
            f"p_{name}": (
                hint,
                ... if (default := parameters[name].default) is inspect.Parameter.empty else default,
            )
            for name, hint in self._hints.items()
            if not _is_context(hint)
        }
        config = ConfigDict(extra="forbid", alias_generator=lambda field: field.removeprefix("p_"))
        return create_model(self.name, __config__=config, **fields)


@overload
def tool(function: Callable[P, R], /) -> Tool[P, R]: ...
@overload
def tool(
    *,
    read_only: bool = ...,
    idempotent: bool = ...,
    timeout_seconds: float = ...,
    min_tier: str | None = ...,
    local_only: bool = ...,
    needs_approval: bool = ...,
    after: str | None = ...,
) -> Callable[[Callable[P, R]], Tool[P, R]]: ...
def tool(
    function: Callable[P, R] | None = None,
    /,
    *,
    read_only: bool = False,
    idempotent: bool = False,
    timeout_seconds: float = DEFAULT_TIMEOUT_SECONDS,
    min_tier: str | None = None,
    local_only: bool = False,
    needs_approval: bool = False,
    after: str | None = None,
) -> Tool[P, R] | Callable[[Callable[P, R]], Tool[P, R]]:
    """Make a typed function, sync or async, into a tool. Its docstring tells the model what it is for.

    Unless it is `read_only` or `idempotent`, a call that a crash interrupts is never repeated by itself:
    the run waits for a person.
    """

    def define(function: Callable[P, R]) -> Tool[P, R]:
        return Tool(
            function,
            repeatable=read_only or idempotent,
            read_only=read_only,
            timeout_seconds=timeout_seconds,
            min_tier=min_tier,
            local_only=local_only,
            needs_approval=needs_approval,
            after=after,
        )

    return define(function) if function else define
