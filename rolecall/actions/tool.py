"""`@tool`: a function as an Action."""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractAsyncContextManager
from functools import partial
from pathlib import Path
from types import GenericAlias, MethodType
from typing import Any, Concatenate, Self, TypedDict, Unpack, cast, overload

from pydantic import Field
from typing_extensions import ParamSpec, TypeVar

from rolecall.actions.action import Action
from rolecall.actions.cache import Cache
from rolecall.actions.calls import call_tool
from rolecall.actions.signature import Signature
from rolecall.actions.wrappers import PassesCallsOn, bound_keywords, hidden_by, is_defined_in_class, layers_of
from rolecall.bases import Setup, StaticGeneric
from rolecall.errors import ConfigError
from rolecall.runtime.lifecycle import in_a_run
from rolecall.text import short_hash

P = ParamSpec("P", default=...)
R = TypeVar("R", covariant=True, default=Any)
Q = ParamSpec("Q")
Owner = TypeVar("Owner")


class ToolOptions(TypedDict, total=False):
    """The keywords of `tool`."""

    name: str
    description: str
    timeout: float | None
    retries: int
    cache: bool | Cache
    approval: bool | str
    idempotent: bool
    fallback: Callable[..., Any] | None
    ends_turn: bool | Callable[[Any], Any]
    sequential: bool


class Tool(Action, PassesCallsOn, StaticGeneric[P, R]):
    """A function that a model can call. Calling it calls the function; `run` goes through the gate."""

    function: Callable[..., Any] = Field(repr=False)
    signature: Any = Field(repr=False)
    timeout: float | None = Field(default=None, gt=0)
    retries: int = Field(default=0, ge=0)
    cache: Cache | None = None
    approval: bool | str = False
    idempotent: bool = False
    fallback: Tool | None = None
    sequential: bool = False
    ends_turn: bool | Callable[[Any], Any] = Field(default=False, repr=False)
    # For built-in tools that work together: the folder of one, and what another becomes among such tools.
    files_root: Path | None = Field(default=None, repr=False, exclude=True)
    adapt_to_tools: Callable[[Tool, Sequence[Tool]], Tool] | None = Field(
        default=None, repr=False, exclude=True
    )

    @classmethod
    def from_schema(
        cls, schema: dict[str, Any], function: Callable[..., Any], **options: Unpack[ToolOptions]
    ) -> Tool:
        """Make a tool from a dict with "name", "description" and "parameters", which is a JSON Schema.

        `function` gets the arguments as keywords. The options are those of `tool`.
        """
        from rolecall.actions.schemas import SchemaSignature

        signature = SchemaSignature(schema, options.get("name"))
        # A keyword that the schema lists is offered on purpose, so a partial only gives it a default.
        hidden = bound_keywords(layers_of(function)) - set(signature.names)
        return _make(function, signature.name, signature.without(hidden), options)

    @property
    def description(self) -> str:
        return self.desc

    @property
    def parameters(self) -> dict[str, Any]:
        """The JSON Schema of its arguments."""
        return self.signature.schema  # type: ignore[no-any-return]

    def among(self, others: Iterable[Tool | ToolSource]) -> Tool:
        """This tool as it is when it is given together with others."""
        if self.adapt_to_tools is None:
            return self
        return self.adapt_to_tools(self, [each for each in others if isinstance(each, Tool)])

    def __call__(self, /, *args: P.args, **kwargs: P.kwargs) -> R:
        return cast(R, self.function(*args, **kwargs))

    @overload
    def __get__(self, owner: None, kind: Any = None) -> Self: ...

    @overload
    def __get__(self: Tool[Concatenate[Owner, Q], R], owner: Owner, kind: Any = None) -> Tool[Q, R]: ...

    @overload
    def __get__(self, owner: object, kind: Any = None) -> Self: ...

    def __get__(self, owner: Any, kind: Any = None) -> Tool:
        """On a method, the tool of that instance. On a class method, that of the class."""
        if self.signature.receiver == "cls":
            owner = kind or (owner if isinstance(owner, type) else type(owner))
        if owner is None or not self.signature.receiver:
            return self
        method = MethodType(self.function, owner)
        return self.model_copy(update={"function": method, "signature": self.signature.of_method})

    def __class_getitem__(cls, arguments: Any) -> Any:
        return GenericAlias(cls, arguments)

    def __deepcopy__(self, memo: Any = None) -> Self:
        """pydantic copies a field's default, and a tool's cache and connections must stay shared."""
        return self

    async def run(self, /, *args: Any, **kwargs: Any) -> Any:
        """Call the tool under the run's limits, hooks and permissions, and record the call. A failure is raised.

        Calling the tool itself, as in `my_tool(...)`, runs only its function.
        """
        named = dict(zip(self.signature.names, args, strict=False))
        if len(named) < len(args) or named.keys() & kwargs.keys():
            raise TypeError(f"{self.name} takes ({', '.join(self.signature.names)}).")
        return await in_a_run(partial(call_tool, self, named | kwargs))


class ToolSource(Setup, ABC):
    """Tools that must be connected to, such as an MCP server's. A run opens it at first need, once."""

    @abstractmethod
    def open(self) -> AbstractAsyncContextManager[Sequence[Tool]]:
        """Connect, and give the tools. The run leaves the context when it ends."""


@overload
def tool(function: Callable[P, R], /, **options: Unpack[ToolOptions]) -> Tool[P, R]: ...


@overload
def tool(**options: Unpack[ToolOptions]) -> Callable[[Callable[P, R]], Tool[P, R]]: ...


def tool(function: Callable[..., Any] | None = None, /, **options: Unpack[ToolOptions]) -> Any:
    """Make a tool of a sync or async function. Its schema comes from the annotations and the docstring.

    `timeout` is in seconds for each try, and `retries` the number of further tries, with backoff. `fallback` is
    called with the same arguments if they all fail. `cache` reuses the results of earlier calls. With
    `approval` (True, or the reason) a person is asked first. An `idempotent` tool is safe to repeat when its
    outcome is unknown, as after a crash.

    With `ends_turn=True`, its result is the role's answer, with no further model call. `ends_turn` may also be
    a function that makes the answer from the result, or returns None for silence. The `sequential` calls of one
    reply run one at a time, in the order written.
    """
    if function is None:
        return lambda function: tool(function, **options)
    given: Any = function
    if isinstance(given, classmethod | staticmethod):
        return _of_decorated_method(given, options)
    if not callable(function) or isinstance(function, type):
        raise ConfigError(f"@tool takes a function, not {function!r}. A name is given as @tool(name=...).")
    if isinstance(function, Tool):
        options = _options_of(function) | options
        made = _make(function.function, function.name, function.signature, options, function.adapt_to_tools)
        made.files_root = function.files_root
        return made
    layers = layers_of(function)
    for depth, layer in enumerate(layers):
        if isinstance(layer, Tool):
            return _around_tool(function, layer, bound_keywords(layers[:depth]), options)
    inner = next(layer for layer in layers if not isinstance(layer, partial))
    name = options.get("name") or getattr(inner, "__name__", type(inner).__name__)
    if name == "<lambda>":
        raise ConfigError('A lambda has no name for the model to call. Use tool(lambda ..., name="...").')
    if not options.keys() & {"name", "description"} and (hidden := hidden_by(inner)):
        raise ConfigError(
            f"A decorator hides the name and the parameters of {hidden} behind {name}(*args, **kwargs). "
            "Put @functools.wraps on that wrapper."
        )
    return _make(function, name, Signature(function, name), options)


def _of_decorated_method(method: Any, options: ToolOptions) -> Any:
    """`@tool` above `@classmethod` or `@staticmethod`."""
    made: Tool = tool(method.__func__, **options)
    if isinstance(method, staticmethod):
        return staticmethod(made) if made.signature.receiver else made
    if made.signature.receiver != "cls":
        raise ConfigError(f'The tool {made.name} is a class method, so name its first parameter "cls".')
    return made


def _around_tool(function: Callable[..., Any], inner: Tool, bound: set[str], options: ToolOptions) -> Tool:
    """A partial or a decorator around a tool keeps the tool's options, above all its `approval`."""
    kept = _options_of(inner)
    if inner.fallback and isinstance(function, partial):
        kept["fallback"] = partial(inner.fallback, *function.args, **function.keywords)
    has_schema = not isinstance(inner.signature, Signature)
    signature = inner.signature.without(bound) if has_schema else Signature(function, inner.name)
    return _make(function, inner.name, signature, kept | options, inner.adapt_to_tools)


def _options_of(made: Tool) -> ToolOptions:
    return cast(ToolOptions, {key: getattr(made, key) for key in ToolOptions.__annotations__})


def _make(
    function: Callable[..., Any], name: str, signature: Any, options: ToolOptions, adapt: Any = None
) -> Tool:
    if unknown := options.keys() - ToolOptions.__annotations__.keys():
        raise ConfigError(
            f"@tool has no option {min(unknown)!r}. It has {', '.join(ToolOptions.__annotations__)}."
        )
    settings: dict[str, Any] = {"name": name, **options}
    settings["desc"] = settings.pop("description", None) or signature.description
    settings["cache"] = Cache() if options.get("cache") is True else options.get("cache") or None
    fallback = options.get("fallback")
    settings["fallback"] = fallback if fallback is None or isinstance(fallback, Tool) else tool(fallback)
    return Tool(function=function, signature=signature, adapt_to_tools=adapt, **settings)


def flatten(items: Any) -> list[Tool | ToolSource]:
    """What `tools=` takes, as a flat list: tools, functions, sets of them, and sources."""
    if isinstance(items, ToolSource):
        return [items]
    if callable(items) and not isinstance(items, type):
        made = items if isinstance(items, Tool) else tool(items)
        if made.signature.receiver == "self" and is_defined_in_class(made.function):
            raise ConfigError(
                f'The tool {made.name} is a method, and a model cannot write its "self". '
                f"Take it from an instance, as in tools=[instance.{made.name}]."
            )
        return [made]
    if isinstance(items, str | type | Action) or not isinstance(items, Iterable):
        hint = " An Action goes in actions=." if isinstance(items, type | Action) else ""
        raise ConfigError(f"tools= takes functions, @tools and sets of tools, not {items!r}.{hint}")
    return [found for item in items for found in flatten(item)]


def wire_name(name: str) -> str:
    """Servers take only letters, digits, `_` and `-` in a tool's name, and 64 of them at most."""
    safe = re.sub(r"[^A-Za-z0-9_-]", "_", name)
    return (
        safe
        if name.isascii() and len(safe) <= 64
        else f"{safe.strip('_')[:54] or 'tool'}_{short_hash(name, 4)}"
    )
