"""The rules that keep the package readable. Each check is first shown a case that breaks it."""

import ast
import graphlib
from collections import defaultdict
from pathlib import Path

import pytest

from rolecall import LLM, SOP, Action, Environment, Executor, Planner, Replanner, Role, Team, Tool

pytestmark = pytest.mark.slow  # it parses the whole package
ROOT = Path(__file__).parents[1]
# Documented for subclasses, or public in the standard library in spite of the underscore.
FOR_SUBCLASSES = {"_observe", "_think", "_act", "_react", "_watch", "_set_react_mode", "_setting", "_aask"}
FOR_SUBCLASSES |= {"_set_state"}
NAMED_TUPLES = {"_replace", "_asdict", "_make", "_fields"}


@pytest.fixture(scope="module")
def package():
    """The nodes of each module, by the module's name."""
    files = sorted((ROOT / "rolecall").rglob("*.py"))
    names = (".".join(file.relative_to(ROOT).with_suffix("").parts) for file in files)
    return parsed({name: file.read_text(encoding="utf-8") for name, file in zip(names, files, strict=True)})


def parsed(sources):
    return {name: list(ast.walk(ast.parse(text))) for name, text in sources.items()}


def layer(module):
    return module.split(".")[1]


def import_circle(modules):
    """Imports inside functions and under TYPE_CHECKING count too."""
    imports = defaultdict(set)
    for module, nodes in modules.items():
        for node in nodes:
            for alias in node.names if isinstance(node, ast.Import | ast.ImportFrom) else ():
                source = getattr(node, "module", None)
                paths = [f"{source}.{alias.name}", source] if source else [alias.name]
                files = (file for path in paths for file in (path, f"{path}.__init__") if file in modules)
                imports[module].update([*files][:1])
    try:
        graphlib.TopologicalSorter(imports).prepare()
    except graphlib.CycleError as error:
        return error.args[1]
    return None


def is_private(name):
    return name.startswith("_") and not name.endswith("__") and name not in FOR_SUBCLASSES | NAMED_TUPLES


def defined_name(node):
    match node:
        case ast.FunctionDef(name) | ast.AsyncFunctionDef(name) | ast.ClassDef(name):
            return name
        case ast.Name(name, ast.Store()) | ast.Attribute(ast.Name("self" | "cls"), name, ast.Store()):
            return name
    return None


def used_names(node, module):
    """Each with whether it is surely another package's, which an import shows."""
    match node:
        case ast.Attribute(_, name):
            yield name, False
        case ast.Call(ast.Name("getattr" | "hasattr" | "setattr"), [_, ast.Constant(str(name)), *_]):
            yield name, False
        case ast.ImportFrom(str(source), names) if source.startswith("rolecall."):
            yield from ((alias.name, layer(source) != layer(module)) for alias in names)


def private_uses(modules):
    """Uses of a private name that the package which uses it does not define, and another does."""
    owners = defaultdict(set)
    for module, nodes in modules.items():
        for name in filter(None, map(defined_name, nodes)):
            owners[name].add(layer(module))
    return sorted(
        f"{module}:{node.lineno} {name}"
        for module, nodes in modules.items()
        for node in nodes
        for name, is_foreign in used_names(node, module)
        if is_private(name) and (is_foreign or (owners[name] and layer(module) not in owners[name]))
    )


def replay_uses(modules):
    return sorted(
        f"{module}:{node.lineno}"
        for module, nodes in modules.items()
        for node in nodes
        if layer(module) != "runtime"
        and (
            (isinstance(node, ast.Attribute) and node.attr in ("replay", "checkpointer"))
            or (isinstance(node, ast.ImportFrom) and f"{node.module}.".startswith("rolecall.runtime.replay."))
        )
    )


def test_no_files_import_each_other_in_a_circle(package):
    late = "def f():\n    from rolecall.a import x"
    assert import_circle(parsed({"rolecall.a": "from rolecall import b", "rolecall.b": late}))
    assert import_circle(package) is None


@pytest.mark.parametrize("use", ["role._send()", "hasattr(role, '_send')", "from rolecall.a.x import _send"])
def test_the_check_of_private_names_sees_each_kind_of_use(use):
    owner = "def _send(): ..."
    assert private_uses(parsed({"rolecall.a.x": owner, "rolecall.b.y": use})) == ["rolecall.b.y:1 _send"]
    assert private_uses(parsed({"rolecall.a.x": owner, "rolecall.a.y": use})) == []


def test_no_package_uses_a_private_name_of_another(package):
    assert private_uses(package) == []


def test_only_the_runtime_knows_of_replay(package):
    assert replay_uses(parsed({"rolecall.roles.x": "scope.replay"})) == ["rolecall.roles.x:1"]
    assert replay_uses(package) == []


@pytest.mark.parametrize(
    "cls", [Role, Planner, Executor, Replanner, Action, Tool, Environment, Team, SOP, LLM]
)
def test_a_subclass_is_free_to_choose_its_private_names(cls):
    ours = (base for base in cls.__mro__ if base.__module__.startswith("rolecall"))
    names = {name for base in ours for name in vars(base) if is_private(name)}
    assert {name for name in names if not name.startswith(f"_{cls.__name__}__")} - {"_abc_impl"} == set()
