"""Programs in the style of MetaGPT's tutorials, written for these tests."""

import asyncio
import re
from typing import Any

import pytest

from rolecall import Message
from rolecall.actions import Action, UserRequirement
from rolecall.environment import Environment, Team
from rolecall.roles import Role, RoleReactMode
from rolecall.testing import FakeServer, ScriptedLLM
from tests.kit import contents, last

pytestmark = [pytest.mark.anyio, pytest.mark.filterwarnings("ignore:The price of")]


class WriteCode(Action):
    PROMPT_TEMPLATE: str = "Write a function that can {instruction}."
    name: str = "WriteCode"

    async def run(self, instruction: str):
        return WriteCode.parse_code(await self._aask(self.PROMPT_TEMPLATE.format(instruction=instruction)))

    @staticmethod
    def parse_code(reply):
        found = re.search(r"```python(.*)```", reply, re.DOTALL)
        return found[1] if found else reply


class CountLines(Action):
    name: str = "CountLines"

    async def run(self, code: str):
        return f"{len(code.splitlines())} lines"


class Coder(Role):
    name: str = "Ada"
    profile: str = "Coder"

    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        self._watch([UserRequirement])
        self.set_actions([WriteCode])

    async def _act(self) -> Message:
        todo = self.rc.todo
        code = await todo.run(self.get_memories(k=1)[0].content)
        return Message(content=code, role=self.profile, cause_by=type(todo))


def test_one_action_under_asyncio_run_more_than_once():
    with FakeServer(["```pythonone```", "two"]) as server:
        coder = Coder(llm=server.llm())
        replies = [asyncio.run(coder.run(task)) for task in ("add", "sort")]
    assert [(str(reply), reply.cause_by) for reply in replies] == [
        ("Coder: one", "WriteCode"),
        ("Coder: two", "WriteCode"),
    ]
    assert last(server) == "Write a function that can sort."


async def test_actions_by_order_that_add_to_memory_themselves():
    class CountingCoder(Role):
        name: str = "Ada"

        def __init__(self, **kwargs):
            super().__init__(**kwargs)
            self.set_actions([WriteCode, CountLines])
            self._set_react_mode(react_mode=RoleReactMode.BY_ORDER.value)

        async def _act(self) -> Message:
            todo = self.rc.todo
            result = await todo.run(self.get_memories(k=1)[0].content)
            message = Message(content=result, role=self.profile, cause_by=type(todo))
            self.rc.memory.add(message)
            return message

    role = CountingCoder(llm=ScriptedLLM(["a\nb"]))
    assert (await role.run("add")).content == "2 lines"
    assert contents(role.get_memories()) == ["add", "a\nb", "2 lines"]


class WriteTest(Action):
    async def run(self, context: str, k: int = 3):
        return await self._aask(f"{context}\nWrite {k} tests.")


class WriteReview(Action):
    async def run(self, context: str):
        return await self._aask(f"{context}\nReview them.")


class Reader(Role):
    async def _act(self) -> Message:
        text = await self.rc.todo.run(self.get_memories())
        return Message(content=text, role=self.profile, cause_by=type(self.rc.todo))


async def test_a_coder_a_tester_and_a_human_reviewer():
    class Reviewer(Role):
        name: str = "Cy"
        profile: str = "Reviewer"

        def __init__(self, **kwargs):
            super().__init__(**kwargs)
            self.set_actions([WriteReview])
            self._watch([WriteTest])

    llm, asked = ScriptedLLM({"Ada": ["code"], "Bo": ["tests", "more tests"]}), []
    tester = Reader(name="Bo", profile="Tester", actions=[WriteTest], watch=[WriteCode, WriteReview])
    team = Team()
    team.hire([Coder(), tester, Reviewer(is_human=True)])
    team.invest(investment=3.0)
    team.run_project("add")
    result = await team.run(
        n_round=5, llm=llm, on_question=lambda q: asked.append(q.text) or f"note {len(asked)}"
    )
    assert contents(result.messages) == ["add", "code", "tests", "note 1", "more tests", "note 2"]
    assert asked[0] == "[Tester: tests]\nReview them."
    assert last(llm) == "[Coder: code, Tester: tests, Reviewer: note 1]\nWrite 3 tests."


async def test_a_debate_that_filters_its_news():
    class Speak(Action):
        async def run(self, context: str, name: str):
            return await self._aask(f"{context}\nNow you, {name}.")

    class Debater(Role):
        name: str = ""
        opponent_name: str = ""

        def __init__(self, **data: Any):
            super().__init__(**data)
            self.set_actions([Speak])
            self._watch([UserRequirement, Speak])

        async def _observe(self) -> int:
            await super()._observe()
            self.rc.news = [msg for msg in self.rc.news if msg.send_to == {self.name}]
            return len(self.rc.news)

        async def _act(self) -> Message:
            todo = self.rc.todo
            context = "\n".join(f"{msg.sent_from}: {msg.content}" for msg in self.get_memories())
            text = await todo.run(context=context, name=self.name)
            message = Message(
                content=text,
                role=self.profile,
                cause_by=type(todo),
                sent_from=self.name,
                send_to=self.opponent_name,
            )
            self.rc.memory.add(message)
            return message

    team, llm = Team(), ScriptedLLM(list("12345"))
    team.hire([Debater(name="Pro", opponent_name="Con"), Debater(name="Con", opponent_name="Pro")])
    team.run_project("Tea?", send_to="Pro")
    result = await team.run(n_round=5, llm=llm)
    assert [message.sent_from for message in result.messages[1:]] == ["Pro", "Con", "Pro", "Con", "Pro"]
    assert last(llm) == ": Tea?\nPro: 1\nCon: 2\nPro: 3\nCon: 4\nNow you, Pro."


async def test_bare_actions_with_models_of_their_own():
    first, second = ScriptedLLM(list("135")), ScriptedLLM(list("24"))
    praise = Action(name="Praise", instruction="Praise tea.", llm=first)
    scorn = Action(name="Scorn", instruction="Scorn tea.", llm=second)
    pro = Role(name="Pro", goal="Win", actions=[praise], watch=[scorn])
    con = Role(name="Con", goal="Win", actions=[scorn], watch=[praise])
    team = Team(investment=10.0, env=Environment(desc="A radio show"), roles=[pro, con])
    assert contents((await team.run(idea="Tea?", send_to="Pro", n_round=5)).messages) == ["Tea?", *"12345"]
    assert "A radio show" in second.requests[0].messages[0]["content"]
    assert [m["content"] for m in second.requests[1].messages[1:]] == [
        "Pro: 1",
        "Scorn tea.",
        "2",
        "Pro: 3",
        "Scorn tea.",
    ]


async def test_a_moderator_woken_by_its_own_announcements():
    class Announce(Action):
        async def run(self, step: int):
            return ["Night falls.", "Who?", "Day breaks."][step]

    class Moderator(Role):
        name: str = "Moderator"
        profile: str = "Moderator"

        def __init__(self, **kwargs):
            super().__init__(**kwargs)
            self._watch([UserRequirement, self.name, "Wolf"])
            self.step, self.heard = 0, []

        async def _think(self):
            self.heard.append(self.rc.memory.get()[-1].role)
            if self.step < 3:
                self.rc.todo = Announce()

        async def _act(self):
            text = await self.rc.todo.run(self.step)
            self.step += 1
            return Message(content=text, role=self.profile, send_to="Wolf" if text == "Who?" else "")

    moderator = Moderator()
    result = await Team([moderator, Role(name="Wolf", watch=[], llm=ScriptedLLM(["Bo"]))]).run("Start")
    assert contents(result.messages) == ["Start", "Night falls.", "Who?", "Bo", "Day breaks."]
    assert result.ok and moderator.heard == ["user", "Moderator", "Wolf", "Moderator"]


def test_an_environment_runs_without_a_team_and_actions_may_gather():
    class FanOut(Action):
        async def run(self, history):
            return "".join(await asyncio.gather(*(self._aask(letter) for letter in "abc")))

    env = Environment()
    env.add_roles(
        [Role(actions=[FanOut], llm=ScriptedLLM(lambda request: request.messages[-1]["content"].upper()))]
    )
    env.publish_message(Message(content="go", role="Human", cause_by=UserRequirement))
    assert not env.is_idle
    asyncio.run(env.run())
    assert env.is_idle and contents(env.history) == ["go", "ABC"]
