"""Roles and teams. All models are scripted."""

import asyncio
import json
from pathlib import Path

import pytest

from rolecall import ConfigError, ModelError, ModelResponse
from rolecall.compat.metagpt import NotOffered, const
from rolecall.compat.metagpt.actions import Action
from rolecall.compat.metagpt.actions.action_node import ActionNode
from rolecall.compat.metagpt.environment import Environment
from rolecall.compat.metagpt.environment.api.env_api import EnvAPIAbstract
from rolecall.compat.metagpt.environment.base_env import mark_as_readable, mark_as_writeable
from rolecall.compat.metagpt.memory import Memory
from rolecall.compat.metagpt.roles import Role
from rolecall.compat.metagpt.roles.tutorial_assistant import TutorialAssistant
from rolecall.compat.metagpt.schema import Message, Plan, Task, TaskResult
from rolecall.compat.metagpt.subscription import SubscriptionRunner
from rolecall.compat.metagpt.team import Team
from rolecall.testing import ScriptedLLM


class Draft(Action):
    async def run(self, history):
        return await self._aask(f"Draft {history}")


class Polish(Action):
    async def run(self, history):
        return await self._aask(f"Polish {history}")


class Writer(Role):
    name: str = "Ann"
    profile: str = "writer"

    def __init__(self, **fields):
        super().__init__(**fields)
        self.set_actions([Draft, Polish])
        self._set_react_mode("by_order")


def test_the_system_prompt_has_every_fact_and_the_others_names():
    ann = Role(name="Ann", profile="poet", goal="Rhyme", constraints="No {braces}")
    Environment(desc="a salon").add_roles([ann, Role(name="Ben", profile="critic")])
    assert all(
        fact in ann.llm.system_prompt for fact in ("Ann", "poet", "Rhyme", "{braces}", "a salon", "Ben")
    )
    assert Role(name="Ann", desc="Only this.").llm.system_prompt == "Only this."


def test_the_model_chooses_each_action():
    llm = ScriptedLLM(["<think>0 or 1?</think>Step 1.", "shiny", "0", "rough"])
    role = Role(name="Ann", actions=[Draft, Polish], llm=llm)
    role._set_react_mode("react", max_react_loop=2)
    reply = asyncio.run(role.run("a verse"))
    assert (reply.content, reply.cause_by.rpartition(".")[2]) == ("rough", "Draft")
    assert "[user: a verse, : shiny]" in llm.requests[2].messages[-1]["content"]


def test_a_choice_of_no_action_stops_the_team(logged):
    llm = ScriptedLLM(["-1"])
    chooser = Role(name="Ann", profile="chooser", actions=[Draft, Polish], llm=llm)
    follower = Role(name="Ben", profile="follower", actions=[Draft], watch=[Action], llm=llm)
    assert asyncio.run(Team(roles=[chooser, follower]).run(idea="x")) is None
    assert len(llm.requests) == 1 and "has no todo" in "".join(logged)


def test_a_model_answers_for_a_person_whose_action_was_made_beforehand(llm, logged):
    llm.script(["From the model."])
    person = Role(name="Di", is_human=True, actions=[Draft()])
    assert asyncio.run(person.run("x")).content == "From the model."
    assert "is human, but a model answers for Draft" in logged[0]


def team_whose_action_does(step):
    class Step(Action):
        async def run(self, history):
            return step(self)

    return Team(roles=[Role(actions=[Step])])


@pytest.mark.parametrize(
    "step",
    [
        lambda action: action.repo,
        lambda action: action.llm.aclient,
        lambda action: action.llm.get_choice_function,
        lambda action: action.config.search,
        lambda action: action.context.git_repo,
        lambda action: ActionNode("key", str, "", "").xml_fill,
    ],
)
def test_a_team_raises_the_use_of_an_attribute_that_only_metagpt_has(step):
    with pytest.raises(NotOffered, match="does not offer"):
        asyncio.run(team_whose_action_does(step).run(idea="x"))


@pytest.mark.parametrize("step", [lambda action: action.config.serach, lambda action: "text".search])
def test_a_team_only_logs_an_attribute_that_metagpt_lacks_too(step, logged):
    assert asyncio.run(team_whose_action_does(step).run(idea="x")) is None
    assert "AttributeError" in "".join(logged)


def test_a_person_answers_at_once_so_the_next_role_acts_in_the_same_round(monkeypatch):
    monkeypatch.setattr("builtins.input", lambda prompt: f"typed for {prompt}")
    person = Role(name="Di", profile="person", is_human=True, actions=[Draft])
    helper = Role(name="Ed", profile="helper", actions=[Polish], watch=[Draft], llm=ScriptedLLM(["shiny"]))
    history = asyncio.run(Team(roles=[person, helper]).run(n_round=1, idea="x"))
    assert history == "\nHuman: x\nperson: typed for Draft [Human: x]\nhelper: shiny"


def test_a_team_stops_between_rounds_when_its_money_is_spent(logged):
    llm = ScriptedLLM(lambda request: ModelResponse("more", input_tokens=1, output_tokens=1, cost=0.6))
    pair = [Role(name=name, profile=name, actions=[Draft], watch=[Draft], llm=llm) for name in ("Ann", "Ben")]
    team = Team(roles=pair)
    team.invest(1)
    assert asyncio.run(team.run(n_round=9, idea="x", send_to="Ann")) is None
    assert len(llm.requests) == 2 and "NoMoneyException" in "".join(logged)


def test_a_budget_that_cannot_count_a_model_says_so():
    team = Team(roles=[Role(name="Ann", actions=[Draft], llm=ScriptedLLM(["a"]))])
    team.invest(1)
    with pytest.warns(UserWarning, match=r"invest\(\) cannot count it"):
        asyncio.run(team.run(idea="x"))


def test_a_team_that_failed_is_stored_and_goes_on_at_the_action_that_failed(llm):
    llm.script(["rough", ModelError("down"), "shiny"])
    assert asyncio.run(Team(roles=[Writer()]).run(idea="a verse")) is None

    team = Team.deserialize(const.SERDESER_PATH / "team")
    assert type(team.env.get_role("writer")) is Writer
    assert asyncio.run(team.run(n_round=1, idea=team.idea)).endswith("writer: shiny")
    assert llm.requests[2].messages[-1]["content"] == "Polish [writer: rough, Human: a verse]"


def test_stored_data_cannot_make_anything_be_imported():
    Team(roles=[Writer()]).serialize(Path("t"))
    stored = json.loads(Path("t/team.json").read_text())
    stored["env"]["roles"]["writer"]["__module_class_name"] = "antigravity.Role"
    Path("t/team.json").write_text(json.dumps(stored))
    with pytest.raises(ValueError, match=r"antigravity\.Role\. Define or import it first"):
        Team.deserialize(Path("t"))


def test_a_role_that_takes_anothers_profile_is_logged(logged):
    team = Team(roles=[Role(name="Ann", profile="same"), Role(name="Ben", profile="same")])
    assert team.env.role_names() == ["Ben"] and "Ben has the same profile as Ann" in logged[0]


def test_a_program_for_an_older_version_runs():
    class Greet(Action):
        PROMPT = "Greet {}."

        def __init__(self, name="Hello", context=None, llm=None):
            super().__init__(name, context, llm)

    class Host(Role):
        goal = "Welcome people"

        def __init__(self, name="Ann", profile="host", **fields):
            super().__init__(name, profile, **fields)
            self._init_actions([Greet])

        async def _act(self):
            return Message(await self._rc.todo._aask(Greet.PROMPT.format(self._rc.news[0].content)))

    llm = ScriptedLLM(lambda request: " | ".join(message["content"] for message in request.messages))
    reply = asyncio.run(Host(llm=llm).run("Ben"))
    assert "Welcome people" in reply.content and reply.content.endswith("| Greet Ben.")


def test_an_older_name_is_free_for_a_programs_own_use():
    role = Role()
    role._llm = "mine"
    assert role._llm == "mine" and role._rc is role.rc
    with pytest.raises(AttributeError, match=r"self\.git_repo\. Use the folder"):
        role.git_repo  # noqa: B018


class Doer(Role):
    failures: int = 1

    async def _act_on_task(self, task):
        self.failures -= task.task_id == "2"
        return TaskResult(
            result=f"did {task.instruction}", is_success=task.task_id != "2" or self.failures < 0
        )


def test_a_plan_is_asked_for_again_if_invalid_and_mended_when_a_task_fails(llm):
    plan = [
        {"task_id": 1, "instruction": "dig"},
        {"task_id": 2, "instruction": "sow", "dependent_task_ids": [1]},
    ]
    llm.script(
        ["No plan.", f"```json\n{json.dumps(plan)}\n```", '[{"task_id": "2", "instruction": "plant"}]']
    )
    role = Doer(name="Ann")
    role._set_react_mode("plan_and_act")
    reply = asyncio.run(role.run("a garden"))
    assert [task.result for task in role.planner.plan.tasks] == ["did dig", "did plant"]
    assert "did plant" in reply.content


def test_a_person_can_send_a_plan_back(llm, monkeypatch):
    typed = iter(["dig deeper", "confirm", "yes"])
    monkeypatch.setattr("builtins.input", lambda prompt: next(typed))
    llm.script([json.dumps([{"task_id": "1", "instruction": word}]) for word in ("dig", "dig deep")])
    role = Doer(name="Ann")
    role._set_react_mode("plan_and_act", auto_run=False)
    assert "did dig deep" in asyncio.run(role.run("a garden")).content
    assert "user: dig deeper" in llm.requests[1].messages[-1]["content"]


def test_a_plan_puts_prerequisites_first_and_refuses_a_circle():
    plan = Plan(goal="g")
    plan.add_tasks([Task(task_id="b", dependent_task_ids=["a"]), Task(task_id="a")])
    assert list(plan.task_map) == ["a", "b"]
    with pytest.raises(ValueError, match="wait for each other"):
        plan.add_tasks([Task(task_id="a", dependent_task_ids=["a"])])


def test_a_react_mode_prints_as_it_was_given():
    assert f"{Writer().rc.react_mode}" == "by_order"


def test_an_unknown_react_mode_is_refused():
    with pytest.raises(ConfigError, match="react, by_order, plan_and_act"):
        Role()._set_react_mode("in_order")


def test_a_memory_finds_by_cause_and_forgets():
    memory, first = Memory(), Message("one", cause_by=Polish)
    memory.add_batch([first, Message("two", cause_by=Draft), Message("three", cause_by=Polish), first])
    assert [each.content for each in memory.get_by_actions({Draft, Polish})] == ["one", "three", "two"]
    memory.delete(first)
    assert (memory.delete_newest().content, memory.get_by_action(Polish), memory.count()) == ("three", [], 1)


def test_a_message_keeps_its_typed_content_through_json():
    message = Message("x", instruct_content=Task(task_id="7"), send_to=[Writer, "Ben"])
    assert Message.load(message.dump()) == message


def test_an_environments_marked_methods_are_called_by_name():
    class Board(Environment):
        score: int = 0

        @mark_as_writeable
        def add_points(self, points):
            self.score += points

        @mark_as_readable
        async def read_score(self):
            return self.score

    board = Board()
    asyncio.run(board.write_thru_api(EnvAPIAbstract(api_name="add_points", kwargs={"points": 3})))
    assert asyncio.run(board.read_from_api("read_score")) == 3


def test_a_subscriptions_error_is_raised_by_its_runner():
    async def trigger():
        yield Message("news")

    async def main():
        runner = SubscriptionRunner()
        await runner.subscribe(role := Role(actions=[Action]), trigger(), print)
        await asyncio.wait([runner.tasks[role]])
        await runner.run()

    with pytest.raises(NotImplementedError, match="needs a run method"):
        asyncio.run(main())


@pytest.mark.parametrize("title", ["../Git", 'What is "Git"?', "Git\0", "版本" * 100], ids=range(4))
def test_a_tutorial_is_written_inside_its_folder_whatever_its_title(title):
    outline = {"title": title, "directory": [{"Basics": ["init"]}, {"Branches": ["merge"]}]}
    reply = asyncio.run(TutorialAssistant(llm=ScriptedLLM([outline, "One.", "Two."])).run("git"))
    path = Path(reply.content)
    assert (
        path.parent.parent == const.TUTORIAL_PATH
        and path.read_text("utf-8") == f"# {title}\n\n\nOne.\n\n\nTwo."
    )
