"""MetaGPT's names give way to a program's own, and those that would be ignored give a warning."""

from dataclasses import dataclass

import pytest

from rolecall import LLM, Environment, ModelResponse, OpenAIChat, Role, RoleReactMode, Team
from rolecall.testing import ScriptedLLM
from tests.kit import Say

pytestmark = [pytest.mark.anyio, pytest.mark.filterwarnings("error::UserWarning")]

PUBLIC = [
    *((Role, name) for name in ("states", "set_todo", "dump_state", "load_state")),
    *((Environment, name) for name in ("get_role", "get_roles")),
]
ALL = [*PUBLIC, (Role, "_set_state")]


def test_an_environment_gives_its_roles_by_name():
    ann, bo = Role(name="Ann"), Role(name="Bo")
    env = Team([ann, bo]).env
    assert env.get_roles() == {"Ann": ann, "Bo": bo}
    assert ann.rc.env.get_role("Bo") is bo and env.get_role("Cy") is None


@pytest.mark.parametrize(("base", "name"), ALL)
def test_a_field_an_assignment_or_a_mixin_keeps_its_own_meaning(base, name):
    with_field = type(
        "Own", (base,), {"__annotations__": {name: list}, name: ["own"], "__module__": __name__}
    )
    with_mixin = type("Own", (base, type("Mixin", (), {name: ["own"]})), {})
    assigned = base()
    setattr(assigned, name, ["own"])
    for owner in (with_field(), with_mixin(), assigned, assigned.model_copy()):
        assert getattr(owner, name) == ["own"]


@pytest.mark.parametrize(("base", "name"), PUBLIC)
def test_a_keyword_keeps_its_own_meaning_and_a_required_field_stays_required(base, name):
    assert getattr(base(**{name: "own"}), name) == "own"
    with pytest.raises(ValueError, match="Field required"):
        type("Own", (base,), {"__annotations__": {name: str}, "__module__": __name__})()


async def test_the_loop_never_calls_a_subclasss_methods_of_these_names():
    class Machine(Role):
        def _set_state(self, state, reason):
            raise AssertionError

        def set_todo(self, item, due):
            raise AssertionError

    assert (await Machine(actions=[Say, Say], mode="by_order").run("Go.")).content == "said"


def test_an_override_can_call_the_original():
    class Shifted(Role):
        def _set_state(self, state):
            super()._set_state(state + 1)

    role = Shifted(actions=[Say, Say])
    role._set_state(0)
    assert role.rc.state == 1
    Role._set_state(role, 0)
    assert role.rc.state == 0


def define(source):
    """Each program is a module of its own, since what else a module calls decides on the warning."""
    exec(compile(source, "program.py", "exec"), {"__name__": "program", "Role": Role})  # noqa: S102


REACT = "class Poet(Role):\n    async def react(self):\n        return await super().react()\n"
PREFIX = "class Poet(Role):\n    def _get_prefix(self):\n        return 'Rhyme.'\n"


@pytest.mark.parametrize(("source", "advice"), [(REACT, "Override _react"), (PREFIX, "system_prompt")])
def test_a_method_that_nothing_calls_gives_one_warning_at_its_line(source, advice):
    with pytest.warns(UserWarning, match=f"Poet defines .*{advice}") as caught:
        define(source + "class Bard(Poet): ...")
    assert [(warning.filename, warning.lineno) for warning in caught] == [("program.py", 2)]


@pytest.mark.parametrize(
    "source",
    [
        REACT + "    async def _act(self):\n        return await self.react()",
        REACT + "async def main():\n    await Poet().react()",
        PREFIX + "Poet(system_prompt=Poet()._get_prefix())",
        "class Fan(Role):\n    async def react(self, emoji): ...",
        "class Chemist(Role):\n    def react(self): ...",
        "class Coder(Role):\n    react: bool = True",
    ],
)
def test_a_programs_own_use_of_a_methods_name_gives_no_warning(source, recwarn):
    define(source)
    assert not recwarn


@pytest.mark.parametrize(
    ("name", "value", "advice"),
    [
        ("watch", {Say}, "_watch"),
        ("watch", ["Say"], "_watch"),
        ("react_mode", "by_order", "_set_react_mode"),
        ("react_mode", RoleReactMode.BY_ORDER, "_set_react_mode"),
    ],
)
def test_a_setting_assigned_to_rc_gives_a_warning(name, value, advice):
    role = Role()
    with pytest.raises(AttributeError, match=advice):
        getattr(role.rc, name)
    with pytest.warns(UserWarning, match=f"rc.{name} has no effect.*{advice}") as caught:
        setattr(role.rc, name, value)
    assert caught[0].filename == __file__ and getattr(role.rc, name) == value


def test_other_values_under_those_names_are_kept_without_a_warning():
    rc = Role().rc
    rc.watch, rc.react_mode = 12.5, "calmly"
    assert (rc.watch, rc.react_mode) == (12.5, "calmly")
    del rc.watch
    assert not hasattr(rc, "watch")


@pytest.mark.parametrize("make", [lambda: Role().llm, ScriptedLLM, lambda: OpenAIChat("m", api_key="k")])
def test_a_system_prompt_assigned_to_a_model_gives_a_warning(make):
    llm = make()
    with pytest.warns(UserWarning, match="llm.system_prompt has no effect. Set the role's") as caught:
        llm.system_prompt = "Speak like a pirate."
    del llm.system_prompt  # every role without a model has the same stand-in
    assert caught[0].filename == __file__


class Reads(LLM):
    async def complete(self, request, on_text=None):
        return ModelResponse(self.system_prompt)


@dataclass(eq=False)
class Declares(Reads):
    system_prompt: str = ""


@pytest.mark.parametrize("cls", [Reads, Declares])
async def test_a_model_with_a_system_prompt_of_its_own_gives_no_warning(cls):
    llm = cls()
    llm.system_prompt = "Arr."
    assert await llm.aask("Hello?") == "Arr."
