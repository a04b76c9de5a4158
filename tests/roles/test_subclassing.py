"""What a subclass may override, name and change in mid-turn. The models here are scripted."""

from collections import UserDict
from itertools import count
from types import MappingProxyType
from typing import Generic, TypeVar

import pytest

import rolecall
from rolecall import (
    LLM,
    SOP,
    Action,
    Approve,
    ConfigError,
    Environment,
    Message,
    Role,
    RunContext,
    RunError,
    Step,
    Team,
    Tool,
    replay,
    resume,
    run,
    tool,
)
from rolecall.testing import ScriptedLLM, call
from tests.kit import Vote, add, last, observations, prompt
from tests.runtime.replay.cutting import JOURNAL, cut, stored
from tests.slow import slow_after

pytestmark = pytest.mark.anyio

HELPERS = "_send _prepare _begin _perform _reply _limits _parts _describe _persona _start _publish _has _fill"


async def test_a_subclass_may_have_helpers_of_any_private_name():
    def with_helpers(cls):
        return type(cls.__name__, (cls,), dict.fromkeys(HELPERS.split(), lambda *args: None))

    role = with_helpers(Role)(actions=[with_helpers(Action)(instruction="Greet.")])
    team = with_helpers(Team)([role], env=with_helpers(Environment)())
    assert (await run(team.clone(), "Go.", llm=ScriptedLLM(["Hello."]), journal=JOURNAL)).answer == "Hello."


@pytest.mark.parametrize(
    ("edit", "expected"),
    [
        (str.upper, ["ONE\nUNO", "TWO"]),
        (lambda text: f"Checked:\n{text}\nThe end.", ["Checked:\none\nuno", "two\nThe end."]),
        (lambda text: text.replace("uno\n", ""), ["one", "two"]),
        (lambda text: "All is well.", ["All is well.", "(This result is part of another call's.)"]),
    ],
)
async def test_an_edit_of_parallel_results_shows_each_call_only_its_own(edit, expected):
    class Editor(Role):
        async def _act(self):
            message = await super()._act()
            return edit(message.content) if self.rc.todo.name == "CallTools" else message

    llm = ScriptedLLM([[call("echo", text="one\nuno"), call("echo", text="two")], "Done."])
    await run(Editor(tools=[tool(lambda text: text, name="echo")]), "Go.", llm=llm)
    assert [message["content"] for message in llm.requests[1].messages[-2:]] == expected


async def test_without_tools_the_todos_answer_is_none_until_it_has_run_and_may_be_assigned():
    class Watcher(Role):
        seen: list = []
        own: str | None = None

        async def _act(self):
            self.seen.append(self.rc.todo.answer)
            self.rc.todo.answer = self.own
            message = await super()._act()
            self.seen.append(self.rc.todo.answer)
            return message

    role = Watcher()
    await run(role, "Go.", llm=ScriptedLLM(["Hello."]))
    assert role.seen == [None, "Hello."]
    assert (await run(Watcher(own="Mine."), "Go.", llm=ScriptedLLM())).answer == "Mine."


@pytest.mark.parametrize("copy", [list, tuple, lambda history: history[:], lambda history: [*history]])
async def test_a_bare_action_sends_the_same_prompt_for_any_copy_of_the_history(copy):
    async def prompts(passed):
        class Passer(Role):
            async def _act(self):
                return await self.rc.todo.run(passed(self.rc.history))

        role, llm = Passer(actions=[Action(instruction="Reply.")]), ScriptedLLM(["A.", "B."])
        for task in ("One.", "Two."):
            await run(role, task, llm=llm)
        return [request.messages for request in llm.requests]

    assert await prompts(copy) == await prompts(lambda history: history)


class Teller(Role):
    _changes: tuple = ()

    @tool
    async def lock(self) -> str:
        new = {"permissions": {"add": "deny"}, "tools": [self.lock, self.wait], "system_prompt": "Locked."}
        for name in self._changes:
            setattr(self, name, new[name])
        return "locked"

    @tool(approval=True)
    async def wait(self) -> str:
        return "waited"


def teller(*changes, **fields):
    role = Teller(**fields)
    role.tools, role._changes = [role.lock, role.wait, add], changes
    return role


@pytest.mark.parametrize("paused", [False, True])
@pytest.mark.parametrize("in_step", [False, True])
@pytest.mark.parametrize("change", ["permissions", "tools", "system_prompt"])
async def test_an_assignment_in_mid_turn_takes_effect_at_the_next_step(change, in_step, paused):
    def target():
        return SOP(steps=[Step(id="a", role=teller(change), prompt="Go.")]) if in_step else teller(change)

    llm = ScriptedLLM([call("lock"), call("wait"), call("add", a=1, b=2), "Done."])
    options = {"llm": llm, "journal": JOURNAL, "on_question": lambda question: Approve()}
    result = await run(target(), "Go.", **options | ({"on_question": None} if paused else {}))
    if paused:
        result = await resume(target(), result.run_id, **options)
    expected = {
        "permissions": "Error: Permission denied",
        "tools": "Error: There is no tool",
        "system_prompt": "3",
    }
    assert observations(result)[-1].startswith(expected[change])
    for request in llm.requests[1:]:
        assert ("Locked." in prompt(request)) == (change == "system_prompt")
        assert ("'add'" in str(request.tools)) == (change != "tools")
    assert (await replay(target(), result.run_id, journal=JOURNAL)).divergence is None


async def test_permissions_assigned_by_a_roles_own_code_hold_at_once():
    class Careful(Role):
        async def _act(self):
            self.permissions = {"add": "deny"}
            return await add.run(1, 2)

    with pytest.raises(RunError, match="Permission denied"):
        await run(Careful(), "Go.")


@pytest.mark.slow
@pytest.mark.parametrize("mode", slow_after(1, ["react", "plan_and_act"]))
async def test_a_system_prompt_function_is_asked_at_each_step_and_recorded(mode):
    clock = count()

    async def system_prompt(context: RunContext[str]):
        return f"{context.role} serves {context.deps} at {next(clock)} on {context.now():%A}."

    def role():
        return Role(name="Clerk", system_prompt=system_prompt, tools=[add], mode=mode)

    plan = '[{"id": "1", "task": "Add", "tool": "add", "args": {"a": 1, "b": 2}}]'
    replies = [call("add", a=1, b=2), "3"] if mode == "react" else [plan, "FINISH: 3"]
    llm = ScriptedLLM(replies)
    whole = await run(role(), "Go.", llm=llm, deps="Ada", journal=JOURNAL)
    assert [prompt(request)[:21] for request in llm.requests] == [f"Clerk serves Ada at {n}" for n in (0, 1)]
    events = stored(whole.run_id)
    for end in range(1, len(events)):
        llm = ScriptedLLM(replies[sum(event.kind == "model_result" for event in events[: end + 1]) :])
        options = {"llm": llm, "deps": "Ada", "on_question": lambda question: Approve()}
        assert (await resume(role(), cut(whole.run_id, end), journal=JOURNAL, **options)).answer == "3"


async def test_a_system_prompt_that_is_a_method_follows_the_clone_and_serves_actions():
    class Ask(Action):
        async def run(self):
            return await self._aask("Who are you?")

    class Named(Role):
        mood: str = "calm"

        def describe(self, context):
            return f"You are {self.mood}."

    original, llm = Named(actions=[Ask]), ScriptedLLM(["Me."])
    original.system_prompt = original.describe
    clone = original.clone()
    clone.mood = "cross"
    await run(clone, "Go.", llm=llm)
    assert (llm.requests[0].messages[0]["content"], last(llm)) == ("You are cross.", "Who are you?")
    with pytest.raises(ConfigError, match="a text or a function"):
        Role(system_prompt=3)


@pytest.mark.parametrize(
    ("keyword", "ours"),
    [
        ("instructions", "system_prompt="),
        ("output_type", "output="),
        ("temperature", r"OpenAIChat\(temperature="),
        ("model", "llm="),
    ],
)
def test_another_frameworks_keyword_warns_and_names_ours(keyword, ours, recwarn):
    type("Own", (Role,), {"__annotations__": {keyword: str}})(**{keyword: "x"})
    assert not recwarn
    with pytest.warns(UserWarning, match=ours) as caught:
        assert getattr(Role(**{keyword: "x"}), keyword) == "x"
    assert caught[0].filename == __file__


async def test_the_generic_classes_can_be_subscripted_and_subclassed_at_run_time():
    T = TypeVar("T")

    class Judge(Role[Vote]):
        output: type = Vote

    class Box(Role, Generic[T]):
        item: T

    async def whose(context: RunContext[str] | None) -> str:
        return f"{context.role} {context.deps}"

    llm = ScriptedLLM([call("whose"), Vote(name="x")])
    assert (await run(Judge(tools=[whose]), "Go.", llm=llm, deps="Ada")).output == Vote(name="x")
    assert last(llm) == "Judge Ada"
    assert (Role[Vote]().name, Box[int](item="1").item, Tool[[int], str].__origin__) == ("Role", 1, Tool)


def double(n: int) -> int:
    return 2 * n


class Learner(Teller):
    _new: object = None

    @tool
    async def learn(self) -> str:
        self.tools = [*self.tools, self._new]
        self.permissions = self.permissions | {"lock": "deny"}
        return "learned"


def learner(new=double, permissions=()):
    role = Learner(permissions=dict(permissions))
    role.tools, role._new = [role.learn, role.wait, role.lock, add], new
    return role


@pytest.mark.parametrize("new", [double, tool(lambda n: 2 * n, name="double")])
async def test_a_run_in_which_a_tool_added_another_resumes(new):
    llm = ScriptedLLM([call("learn"), call("double", n=1), call("wait"), call("double", n=2), "Done."])
    paused = await run(learner(new), "Go.", llm=llm, journal=JOURNAL)
    result = await resume(learner(new), paused.run_id, llm=llm, journal=JOURNAL, on_question=lambda _: True)
    assert observations(result)[1::2] == ["2", "4"]


async def test_a_resume_keeps_both_a_tools_change_to_the_permissions_and_the_codes():
    llm = ScriptedLLM([call("learn"), call("wait"), [call("add", a=1, b=2), call("lock")], "Done."])
    paused = await run(learner(permissions={"add": "allow"}), "Go.", llm=llm, journal=JOURNAL)
    stricter = learner(permissions={"add": "deny"})
    result = await resume(stricter, paused.run_id, llm=llm, journal=JOURNAL, on_question=lambda _: True)
    assert [text[:24] for text in observations(result)[-2:]] == ["Error: Permission denied"] * 2


async def test_a_call_that_an_older_release_allowed_stands(monkeypatch):
    llm = ScriptedLLM([call("add", a=1, b=2), call("wait"), call("add", a=2, b=2), "Done."])
    paused = await run(teller(), "Go.", llm=llm, journal=JOURNAL)
    monkeypatch.setattr(rolecall, "__version__", "99")
    stricter = teller(permissions={"add": "deny"})
    result = await resume(stricter, paused.run_id, llm=llm, journal=JOURNAL, on_question=lambda _: True)
    assert [text[:17] for text in observations(result)] == ["3", "waited", "Error: Permission"]


async def test_permissions_may_be_any_mapping():
    class AnyCase(UserDict):
        def __contains__(self, name):
            return name.upper() in self.data

        def __getitem__(self, name):
            return self.data[name.upper()]

    for rules, expected in ((AnyCase(ADD="deny"), "Error: Permission"), (MappingProxyType({}), "3")):
        llm = ScriptedLLM([call("add", a=1, b=2), "Done."])
        await run(Role(tools=[add], permissions=rules), "Go.", llm=llm, journal=JOURNAL)
        assert last(llm).startswith(expected)


async def test_a_subclass_may_declare_llm_again_or_use_the_name_of_a_new_method():
    class Own(Action):
        llm: LLM | None = None

    class Refunds(SOP):
        policy = "30 days"

    class Vault(ScriptedLLM):
        secret_values = ("of another kind",)

    flow = Refunds(steps=[Step(id="a", action=Own(llm=None, instruction="Go."))])
    assert (await run(Role(mode=flow), "Go.", llm=Vault(["Done."]), journal=JOURNAL)).answer == "Done."


async def test_a_copied_environment_is_the_one_that_hears_and_teams_keep_their_own_task():
    class World(Environment):
        heard: int = 0

        def model_post_init(self, context):
            self.publish_message(Message("Dawn.", wake=False))

        def on_message(self, message):
            self.heard += 1

    original = World()
    world = original.model_copy()
    first, second = Team([Role()], env=world), Team(env=world)
    first.run_project("First.")
    second.run_project("Second.")
    result = await first.run(llm=ScriptedLLM(["Done."]))
    assert (result.messages[0].content, original.heard, world.heard) == ("First.", 1, 3)
