import asyncio
from functools import partial

import anyio
import pytest

from rolecall import (
    Approve,
    ConfigError,
    Diverged,
    Refuse,
    Reply,
    Role,
    RolecallError,
    Team,
    replay,
    resume,
    run,
    tool,
)
from rolecall.testing import ScriptedLLM, call
from tests.runtime.replay.cutting import JOURNAL, cut, status, stored
from tests.runtime.replay.test_stored_state import Keeps
from tests.runtime.replay.worlds import World, results

pytestmark = [pytest.mark.anyio, pytest.mark.parametrize("anyio_backend", ["asyncio", "trio"])]


class Shop:
    """Tools that log their calls, and a scripted model that makes some calls and then repeats their results."""

    def __init__(self, *calls, **options):
        self.log = []

        @tool(**options)
        async def pay(amount: int, to: str = "Ann") -> str:
            self.log.append(amount)
            return f"paid {amount} to {to}"

        async def look() -> str:
            await anyio.sleep(0.03)
            self.log.append("look")
            return "looked"

        self.pay, self.look = pay, tool(look)
        self.llm = ScriptedLLM(lambda request: " | ".join(results(request)) or list(calls))

    def clerk(self, **more):
        return Role(name="Clerk", tools=[self.pay, self.look], **more)

    async def start(self, target=None):
        return await run(target or self.clerk(), "Go.", llm=self.llm, journal=JOURNAL, run_id="r")

    async def go_on(self, answers=None, target=None, run_id="r"):
        return await resume(target or self.clerk(), run_id, journal=JOURNAL, llm=self.llm, answers=answers)


@pytest.mark.parametrize(
    ("answer", "seen", "paid"),
    [
        (Approve(), "paid 9 to Bob", [9]),
        (Approve({"amount": 1}), "paid 1 to Bob", [1]),
        (Refuse("Too much."), "Too much.", []),
        (Reply("Paid in cash."), "Paid in cash.", []),
    ],
)
async def test_a_tool_waits_for_its_answer(answer, seen, paid):
    shop = Shop(call("pay", amount=9, to="Bob"), approval=True)
    [question] = (await shop.start()).pending
    assert (question.kind, question.role, question.tool, question.args) == (
        "tool",
        "Clerk",
        "pay",
        {"amount": 9, "to": "Bob"},
    )
    assert status("r") == "paused"
    assert (
        (await shop.go_on()).pending
        == (await replay(shop.clerk(), "r", journal=JOURNAL)).pending
        == [question]
    )
    result = await shop.go_on({question.id: answer})
    assert (result.ok, result.pending, shop.log, len(shop.llm.requests)) == (True, [], paid, 2)
    assert seen in result.answer
    assert [step.kind for step in result.trace] == ["action", "observation"]


async def test_siblings_finish_first_and_questions_are_answered_one_at_a_time():
    shop = Shop(call("pay", amount=1), call("look"), call("pay", amount=2), approval=True)
    one, two = sorted((await shop.start()).pending, key=lambda question: question.args["amount"])
    assert shop.log == ["look"]
    assert (await shop.go_on({two.id: Approve()})).pending == [one]
    result = await shop.go_on({one.id: Approve(), two.id: Approve()})
    assert (result.answer, shop.log) == ("paid 1 to Ann | looked | paid 2 to Ann", ["look", 2, 1])


@pytest.mark.parametrize("answers", [{"nope": Approve()}, {0: 42}, {1: Refuse("A second thought.")}])
async def test_a_bad_answer_is_an_error_that_changes_nothing(answers):
    shop = Shop(call("pay", amount=1), call("pay", amount=2), approval=True)
    ids = dict(enumerate(question.id for question in (await shop.start()).pending))
    await shop.go_on({ids[1]: Approve()})
    before = stored("r")
    with pytest.raises(ConfigError):
        await shop.go_on({ids.get(key, key): answer for key, answer in answers.items()})
    assert (stored("r"), status("r")) == (before, "paused")


async def test_tasks_that_a_role_started_itself_finish_before_it_pauses(anyio_backend):
    shop = Shop(approval=True)
    jobs = [partial(shop.pay.run, amount=1), shop.look.run, partial(shop.pay.run, amount=2)]

    async def act(role):
        if anyio_backend == "asyncio":
            await asyncio.gather(*(job() for job in jobs))
        else:
            async with anyio.create_task_group() as group:
                for job in jobs:
                    group.start_soon(job)

    pending = (await shop.start(Keeps(doing=act))).pending
    assert (len(pending), shop.log) == (2, ["look"])
    assert (await shop.go_on({question.id: True for question in pending}, Keeps(doing=act))).ok
    assert sorted(shop.log[1:]) == [1, 2]


async def test_a_pause_inside_a_nested_run_is_not_taken_for_a_failure():
    shop = Shop(call("pay", amount=1), approval=True)

    async def act(role):
        try:
            return (await run(Team([shop.clerk()]), "Pay.")).answer
        except Exception:
            return "failed"

    [question] = (await shop.start(Keeps(doing=act))).pending
    assert (await shop.go_on({question.id: Approve()}, Keeps(doing=act))).answer == "paid 1 to Ann"


@pytest.mark.parametrize(
    ("answer", "said"), [(Reply("绿茶"), ["绿茶", "Thanks."]), (Refuse(), []), (Approve(), [])]
)
async def test_a_human_role_answers_later(answer, said):
    def team():
        waiter = Role(name="Waiter", watch="Guest", llm=ScriptedLLM(["Thanks."]))
        return Team([Role(name="Guest", is_human=True), waiter])

    [question] = (await run(team(), "Which tea?", journal=JOURNAL, run_id="r")).pending
    assert (question.kind, question.role, question.text) == ("human", "Guest", "Which tea?")
    result = await resume(team(), "r", journal=JOURNAL, answers={question.id: answer})
    assert result.ok
    assert [message.content for message in result.messages[1:]] == said


@pytest.mark.parametrize(("name", "kind"), [("sop", "step"), ("plan", "plan")])
async def test_a_refused_step_or_plan_is_not_carried_out(name, kind):
    first, second = World(name, approval=True), World(name, approval=True)
    [question] = (await run(first.target, "Go.", llm=first.llm, journal=JOURNAL, run_id="r")).pending
    result = await resume(
        second.target, "r", journal=JOURNAL, llm=second.llm, answers={question.id: Refuse()}
    )
    assert (question.kind, result.ok, result.pending, second.calls) == (kind, False, [], [])


@pytest.mark.parametrize(
    ("answer", "seen", "paid"),
    [
        (Approve(), "paid 9 to Ann", [9, 9]),
        (Refuse("It bounced."), "It bounced.", [9]),
        (Reply("Sent."), "Sent.", [9]),
    ],
)
async def test_a_person_says_what_became_of_an_interrupted_tool(answer, seen, paid):
    shop = Shop(call("pay", amount=9))
    await shop.start()
    crashed = cut("r", "tool_call")
    [question] = (await shop.go_on(run_id=crashed)).pending
    assert (question.kind, question.tool, shop.log) == ("interrupted", "pay", [9])
    result = await shop.go_on({question.id: answer}, run_id=crashed)
    assert seen in result.answer
    assert (shop.log, result.usage.tool_calls) == (paid, 1)
    assert (await replay(shop.clerk(), crashed, journal=JOURNAL)).ok
    assert seen in (await shop.go_on(run_id=cut(crashed, "answer"))).answer


async def test_a_tool_that_is_interrupted_again_is_asked_about_again():
    shop = Shop(call("pay", amount=9))
    await shop.start()
    once = cut("r", "tool_call")
    [first] = (await shop.go_on(run_id=once)).pending
    await shop.go_on({first.id: Approve()}, run_id=once)
    twice = cut(once, max(event.seq for event in stored(once) if event.kind == "tool_call"))
    [second] = (await shop.go_on({first.id: Approve()}, run_id=twice)).pending
    assert (second.id != first.id, shop.log) == (True, [9, 9])
    assert (await shop.go_on({second.id: Reply("Sent.")}, run_id=twice)).answer == "Sent."


async def test_an_idempotent_tool_is_run_again_unasked():
    shop = Shop(call("pay", amount=9), idempotent=True)
    await shop.start()
    assert ((await shop.go_on(run_id=cut("r", "tool_call"))).ok, shop.log) == (True, [9, 9])


async def test_an_interrupted_effect_that_failed_raises():
    async def act(role):
        with pytest.raises(RolecallError, match="No mail left"):
            await role.rc.run.effect(print)

    async def once(role):
        await role.rc.run.effect(print)

    await run(Keeps(doing=once), "Go.", journal=JOURNAL, run_id="r")
    crashed = cut("r", "effect_call")
    assert (
        await resume(Keeps(doing=act), crashed, journal=JOURNAL, on_question=lambda _: Refuse("No mail left"))
    ).ok


@pytest.mark.parametrize("before", [["Reworded?"], ["Sure?", "Really?"]])
async def test_a_delegate_whose_code_has_changed_diverges_as_any_role_would(before):
    shop = Shop()

    def boss(prompts):
        async def work(role):
            for prompt in prompts:
                await role.llm.aask(prompt)
            return await shop.pay.run(amount=9)

        return Role(
            name="Boss", tools=[Keeps(name="Aide", doing=work, llm=ScriptedLLM(lambda _: "yes")).as_tool()]
        )

    shop.llm = ScriptedLLM(lambda request: "".join(results(request)) or call("Aide", task="Pay."))
    await shop.start(boss(["Sure?"]))
    with pytest.raises(Diverged, match="Nothing was changed"):
        await shop.go_on(None, boss(before), cut("r", "tool_result"))
    assert shop.log == [9]
