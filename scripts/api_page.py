"""Writes docs/reference/api.md from the source's signatures and docstrings. Run it with `make reference`.

griffe takes the signatures from the source's text, so the page is the same on every Python version and system.
Which modules and members are public is decided in one place, tests/test_contract.py.
"""

import ast
import re
import textwrap
from collections import defaultdict
from collections.abc import Container
from pathlib import Path
from typing import Any

import griffe

from tests import test_contract

ROOT = Path(__file__).parents[1]
PAGE = ROOT / "docs" / "reference" / "api.md"
PUBLIC = test_contract.current()
WIDTH = 88
INTRODUCTION = """\
# Python API

These names, the [command line](cli.md) and the [server's routes](serving.md) are the public API: a program written
against them keeps working in later releases. Other modules may change. So may names that start with `_`, apart from
the methods that are listed here for subclasses. A type that appears only inside a signature is not a promise either.

`make reference` generates this page from the code, so edit the docstrings instead.
"""
# The names of `rolecall` itself are sorted into subjects, by the part of the package that defines each.
SUBJECTS = {
    "Running": ("runtime", "journal", "limits", "observe", "questions", "workers", "__version__"),
    "Roles": ("roles", "memory"),
    "Teams": ("environment", "messages"),
    "SOPs": ("sops", "graph"),
    "Actions and tools": ("actions",),
    "Models": ("llm", "model_types"),
    "Hooks and modes of your own": ("runtime.hooks", "roles.modes.turn", "roles.modes.policy"),
    "Errors": ("errors",),
}
# These come first in their sections. The rest follow in alphabetical order.
MAIN_NAMES = ["run", "run_sync", "stream", "resume", "RunResult", "Role", "Team", "SOP", "tool", "Action"]
MAIN_NAMES += ["OpenAIChat", "Hook", "RolecallError"]
# The reference pages that have each section's rules.
PAGES = {
    "Running": "roles limits journal sessions waiting events runner",
    "Roles": "roles modes plans memory",
    "Teams": "teams leading",
    "SOPs": "sops waiting",
    "Actions and tools": "tools mcp",
    "Models": "models extending",
    "Hooks and modes of your own": "hooks extending",
    "rolecall.actions.builtin": "builtin-tools",
    "rolecall.actions.mcp": "mcp",
    "rolecall.compat.metagpt": "../metagpt",
    "rolecall.evals": "modes",
    "rolecall.guardrails": "guardrails",
    "rolecall.hosting": "hosting",
    "rolecall.utils": "extending",
    "rolecall.otel": "observing",
    "rolecall.scenarios.analyst": "analyst",
    "rolecall.scenarios.company": "company",
    "rolecall.scenarios.debate": "scenarios",
    "rolecall.scenarios.research": "scenarios",
    "rolecall.scenarios.werewolf": "scenarios",
    "rolecall.server": "serving",
    "rolecall.testing": "testing",
    "rolecall.workers": "deploy",
}


class PreferTypedConstructors(griffe.Extension):
    """Some classes have an `__init__` for type checkers, which names every keyword, and then the real one."""

    def __init__(self) -> None:
        self.first: dict[str, griffe.Function] = {}

    def on_function_instance(self, *, func: griffe.Function, **_: Any) -> None:
        if func.name == "__init__" and func.parent:
            func.parent.set_member("__init__", self.first.setdefault(func.path, func))


def is_public(path: str) -> bool:
    """The contract pins an enum's member together with its value."""
    return path in PUBLIC or any(line.startswith(f"{path} = ") for line in PUBLIC)


def definition(module: griffe.Module, name: str) -> griffe.Object:
    found = module[name]
    found = found.final_target if found.is_alias else found
    # The function `rolecall.actions.tool` has the name of the module that defines it.
    return found[name] if found.is_module else found


def subject_of(thing: griffe.Object) -> str:
    matches = [
        (len(part), subject)
        for subject, parts in SUBJECTS.items()
        for part in parts
        if f"{thing.path}.".startswith(f"rolecall.{part}.")
    ]
    if not matches:
        raise SystemExit(f"{thing.path} belongs to no subject. Add its module to SUBJECTS in {__file__}.")
    return max(matches)[1]


def parameters(function: griffe.Function) -> list[str]:
    written: list[str] = []
    for parameter in function.parameters:
        if parameter.name in ("self", "cls"):
            continue
        kind, kinds = parameter.kind, griffe.ParameterKind
        stars = {kinds.var_positional: "*", kinds.var_keyword: "**"}.get(kind, "")
        if kind is kinds.keyword_only and not any(text.startswith("*") for text in written):
            written.append("*")
        written.append(
            declaration(stars + parameter.name, parameter.annotation, None if stars else parameter.default)
        )
    return written


def declaration(name: str, annotation: object, default: object) -> str:
    default = plain_default(default)
    return name + (f": {annotation}" if annotation else "") + ("" if default is None else f" = {default}")


def plain_default(value: object) -> object:
    """A field's default, without the `Field(...)` or `field(...)` around it."""
    if not (isinstance(value, griffe.ExprCall) and str(value.function).lower() == "field"):
        return value
    for argument in value.arguments:
        if not isinstance(argument, griffe.ExprKeyword):
            return argument
        if argument.name == "default":
            return argument.value
        if argument.name == "default_factory":
            return {"list": "[]", "dict": "{}"}.get(str(argument.value), "...")
    return None


def signature(function: griffe.Function, name: str, *, wrap: bool) -> str:
    prefix = "async " if "async" in function.labels else ""
    if any("contextmanager" in str(decorator.value) for decorator in function.decorators):
        prefix += "with "
    start = f"{prefix}{name}("
    end = f") -> {function.returns}" if function.returns and function.name != "__init__" else ")"
    line = start + ", ".join(parameters(function)) + end
    if wrap and len(line) > WIDTH:
        return "\n".join([start, *(f"    {text}," for text in parameters(function)), end])
    return line


def docstring(thing: griffe.Object | griffe.Alias) -> str:
    """Docstrings are Markdown already, but for a `<` outside code, which would start an HTML tag."""
    pieces = re.split(r"(`[^`]*`)", thing.docstring.value if thing.docstring else field_description(thing))
    pieces[::2] = [piece.replace("<", "&lt;") for piece in pieces[::2]]
    return "".join(pieces)


def field_description(thing: griffe.Object | griffe.Alias) -> str:
    """The `description` in a field's `Field(...)`."""
    call = thing.value if thing.is_attribute else None
    for argument in call.arguments if isinstance(call, griffe.ExprCall) else ():
        if isinstance(argument, griffe.ExprKeyword) and argument.name == "description":
            return str(ast.literal_eval(argument.value)) if isinstance(argument.value, str) else ""
    return ""


def is_field(member: griffe.Object) -> bool:
    """Whether an attribute is declared in the class's body, rather than assigned in `__init__`."""
    constructor = member.parent.members.get("__init__")
    in_constructor = constructor and constructor.lineno <= member.lineno <= constructor.endlineno
    return member.is_attribute and not in_constructor


def member_item(member: griffe.Object) -> str:
    if isinstance(member, griffe.Function):
        kind = "Class method. " if "classmethod" in member.labels else ""
        head, text = signature(member, member.name, wrap=False), kind + docstring(member)
    else:
        head = declaration(member.name, member.annotation, member.value if is_field(member) else None)
        text = docstring(member)
    return f"- `{head}`" + (f"\n\n{textwrap.indent(text, '    ')}\n" if text else "")


def member_list(path: str, cls: griffe.Class, keywords: Container[str] = ()) -> str:
    """The public members, attributes first. A field that the constructor shows already is left out."""
    members = {name: member for base in [*reversed(cls.mro()), cls] for name, member in base.members.items()}
    public = [
        member
        for name, member in members.items()
        if is_public(f"{path}.{name}") and (docstring(member) or name not in keywords or not is_field(member))
    ]
    public.sort(key=lambda member: member.is_function)
    return "\n".join(map(member_item, public)).strip()


def class_entry(path: str, cls: griffe.Class) -> list[str]:
    parents = [line.rpartition(" ")[2] for line in PUBLIC if line.startswith(f"{path} is a ")]
    constructor = cls.all_members.get("__init__")
    keywords = [parameter.name for parameter in constructor.parameters][1:] if constructor else []
    return [
        f"```py\n{signature(constructor, cls.name, wrap=True)}\n```" if keywords else "",
        *(f"A subclass of [`{parent}`](#{parent.lower()})." for parent in parents),
        docstring(cls),
        member_list(path, cls, keywords),
    ]


def entry(path: str, thing: griffe.Object, heading: str) -> str:
    if isinstance(thing, griffe.Class):
        parts = class_entry(path, thing)
    elif isinstance(thing, griffe.Function):
        parts = [f"```py\n{signature(thing, path.rpartition('.')[2], wrap=True)}\n```", docstring(thing)]
    else:
        parts = [f"```py\n{declaration(thing.name, thing.annotation, thing.value)}\n```", docstring(thing)]
    return "\n\n".join(filter(None, [f"### `{heading}`", *parts]))


def reading_order(name: str) -> tuple[int, str]:
    return (MAIN_NAMES.index(name) if name in MAIN_NAMES else len(MAIN_NAMES), name.lower())


def see_also(title: str) -> str:
    links = [f"[{Path(page).name}]({page}.md)" for page in PAGES.get(title, "").split()]
    return f"The rules and examples are in: {', '.join(links)}." if links else ""


def render() -> str:
    extensions = griffe.load_extensions(PreferTypedConstructors, "unpack_typeddict")
    package = griffe.load("rolecall", search_paths=[ROOT], extensions=extensions, allow_inspection=False)
    entries: dict[str, list[str]] = {subject: [] for subject in SUBJECTS}
    openings = defaultdict(list, {subject: ["Import these from `rolecall`."] for subject in SUBJECTS})
    for module in (package.modules_collection[name] for name in sorted(test_contract.MODULES)):
        for name in sorted(module.exports, key=reading_order):
            thing, path = definition(module, name), f"{module.path}.{name}"
            if module is package:
                entries[subject_of(thing)].append(entry(path, thing, name))
            elif name not in package.exports or thing is not definition(package, name):
                openings[module.path] = [docstring(module)]
                heading = f"{module.name}.{name}"
                entries.setdefault(module.path, []).append(entry(path, thing, heading))
            if path == "rolecall.Role":
                context = package["roles.context.RoleContext"]
                entries["Roles"].append(
                    f"### `Role.rc`\n\n{docstring(context)}\n\n{member_list(f'{path}.rc', context)}"
                )
    contents = [f"- [{title}](#{title.lower().replace('.', '').replace(' ', '-')})" for title in entries]
    parts = [INTRODUCTION.strip(), "\n".join(contents)]
    for title, texts in entries.items():
        parts += [f"## {title}", *openings[title], see_also(title), *texts]
    return "\n\n".join(filter(None, parts)) + "\n"


if __name__ == "__main__":
    PAGE.write_text(render(), encoding="utf-8", newline="\n")
