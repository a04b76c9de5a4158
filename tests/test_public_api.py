"""The features, the scenarios and the MetaGPT layer are written as a user could have written them."""

import ast
import sys
from importlib import import_module
from pathlib import Path

import pytest

from tests.test_contract import FOR_SUBCLASSES, MODULES, SCENARIOS
from tests.test_structure import NAMED_TUPLES, defined_name

ROOT = Path(__file__).parents[1]
PACKAGES = [
    *(f"rolecall.scenarios.{name}" for name in SCENARIOS),
    "rolecall.compat.metagpt",
    "rolecall.guardrails",
    "rolecall.server",
]
# The core loads these, so they cannot import `rolecall` itself. They take each public name from where it is defined.
LOADED_BY_THE_CORE = {
    "handoffs": ["rolecall.roles.transfer_tools"],
    "group chat": ["rolecall.environment.speakers"],
    "skills": ["rolecall.actions.builtin.skill_format", "rolecall.actions.builtin.skill_tools"],
}
PUBLIC = {*MODULES, *(f"{module}.{name}" for module in MODULES for name in import_module(module).__all__)}


def imported_names(tree):
    """With the names that are read from an imported module, as in `rolecall.LLM`."""
    modules = {"rolecall": "rolecall"}
    for node in ast.walk(tree):
        match node:
            case ast.Import(aliases):
                yield from (alias.name for alias in aliases)
            case ast.ImportFrom(module, aliases):
                names = {alias.asname or alias.name: f"{module}.{alias.name}" for alias in aliases}
                modules |= {local: name for local, name in names.items() if name in MODULES}
                yield from names.values()
            case ast.Attribute(ast.Name(local), name) if local in modules:
                yield f"{modules[local]}.{name}"
            case ast.Call(ast.Name("import_module"), [ast.Constant(name)]):
                yield name


def is_exported_elsewhere(name):
    """Whether a public module exports this very object, under the same name."""
    home, _, short = name.rpartition(".")
    exports = (getattr(module, short) for module in map(import_module, MODULES) if short in module.__all__)
    return any(export is getattr(import_module(home), short) for export in exports)


def private_members(tree, own_names):
    """A feature may use its own private names on `self` or `super()`, and a file its own methods on anything."""
    methods = {
        node.name for node in ast.walk(tree) if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef)
    }
    for node in ast.walk(tree):
        match node:
            case ast.Attribute(ast.Name(owner), _) if owner in sys.stdlib_module_names:
                pass
            case ast.Attribute(ast.Name("self" | "cls") | ast.Call(ast.Name("super")), name) if (
                name in own_names
            ):
                pass
            case ast.Attribute(_, name) if name in methods:
                pass
            case ast.Attribute(_, name) | ast.Call(
                ast.Name("getattr" | "hasattr" | "setattr"), [_, ast.Constant(str(name)), *_]
            ):
                is_private = name.startswith("__rolecall") or (name[0] == "_" and not name.endswith("__"))
                if is_private and name not in FOR_SUBCLASSES | NAMED_TUPLES:
                    yield name


def private_uses(sources, own_modules, *, is_loaded_by_the_core=False):
    """The names of rolecall's that it does not export, and the underscore members of others' classes."""
    trees = list(map(ast.parse, sources))
    own_names = {defined_name(node) for tree in trees for node in ast.walk(tree)}
    for tree in trees:
        for name in imported_names(tree):
            is_own = any(f"{name}.".startswith(f"{module}.") for module in own_modules)
            if name.partition(".")[0] != "rolecall" or is_own or name in PUBLIC:
                continue
            if not (is_loaded_by_the_core and is_exported_elsewhere(name)):
                yield name
        yield from private_members(tree, own_names)


def source_of(module):
    return (ROOT / module.replace(".", "/")).with_suffix(".py").read_text("utf-8")


@pytest.mark.parametrize("package", PACKAGES)
def test_a_package_uses_only_the_public_api_and_its_own_files(package):
    path = ROOT / package.replace(".", "/")
    sources = [file.read_text("utf-8") for file in path.rglob("*.py")] or [source_of(package)]
    assert list(private_uses(sources, [package])) == []


@pytest.mark.parametrize("feature", LOADED_BY_THE_CORE)
def test_a_feature_that_the_core_loads_uses_only_what_is_exported(feature):
    modules = LOADED_BY_THE_CORE[feature]
    assert list(private_uses(map(source_of, modules), modules, is_loaded_by_the_core=True)) == []


@pytest.mark.parametrize(
    "source",
    [
        "from rolecall.text import clip",
        "import rolecall.runtime",
        "import rolecall\nrolecall.runtime",
        "from rolecall import hosting\nhosting.recording",
        "import_module('rolecall.runtime.scope')",
        "from rolecall.workers.client import wake",
        "from rolecall.graph.results import Done as Failure",
        "role.rc._inbox",
        "print(runner._store, 1)",
        "getattr(runner, '_store')",
        "self._store = None\nrunner._store",
        "class Own(Runner):\n    def store(self): return self._store",
        "team.__rolecall_target__()",
    ],
)
@pytest.mark.parametrize("is_loaded_by_the_core", [False, True])
def test_a_private_use_would_be_noticed(source, is_loaded_by_the_core):
    uses = private_uses([source], ["rolecall.scenarios.debate"], is_loaded_by_the_core=is_loaded_by_the_core)
    assert len(list(uses)) == 1
