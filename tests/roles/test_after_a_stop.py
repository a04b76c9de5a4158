"""A role's conversation is true after a stop, and its copies share nothing with it."""

import threading
from typing import Any

import anyio
import pytest
from pydantic import Field

from rolecall import SOP, Limits, Message, PlanExecute, Role, Step, run, run_sync, tool
from rolecall.testing import ScriptedLLM, call
from tests.kit import Vote, assert_calls_have_results, contents, prompt

pytestmark = pytest.mark.anyio


@pytest.mark.parametrize("place", ["turn", "plan", "sop", "plan in an sop"])
@pytest.mark.parametrize("stop", ["paused", "timeout", "cancelled"])
async def test_a_call_that_finished_before_a_stop_is_in_the_next_prompt(stop, place):
    async def book() -> str:
        return "Booked as T-204."

    @tool(approval=stop == "paused")
    async def pay() -> None:
        if stop == "cancelled":
            await anyio.wait_all_tasks_blocked()
            scope.cancel()
        await anyio.sleep_forever()

    plan = ['[{"id": "1", "task": "Do both."}]'] if "plan" in place else []
    host = Role(tools=[book, pay], mode=PlanExecute(replan="never") if plan else "react")
    target = SOP(steps=[Step(id="both", role=host, prompt="Do both.")]) if "sop" in place else host
    llm = ScriptedLLM([*plan, [call(book), call(pay)], *plan, "Noted."])
    with anyio.CancelScope() as scope:
        limits = Limits(max_seconds=0.3 if stop == "timeout" else None)
        assert (await run(target, "Book and pay.", llm=llm, limits=limits)).stop == stop
    await run(target, "Is the table booked?", llm=llm)
    assert prompt(llm.requests[-1]).count("T-204") == 1 and "may not have run" in prompt(llm.requests[-1])
    assert_calls_have_results(llm.requests[-1].messages)


class Basket:
    def __init__(self):
        self.items = []


class Shop(Role):
    basket: Any = Field(default_factory=Basket)
    _seen: list = []

    async def _act(self):
        self.basket.items.append(self.rc.news[-1].content)
        self._seen.append(1)
        return f"{self.basket.items} {len(self._seen)}"


@pytest.mark.parametrize("copy", [Shop.clone, Shop.model_copy])
def test_copies_share_no_state_or_memory(copy):
    template = Shop()
    run_sync(copy(template), "plasters")
    assert run_sync(second := copy(template), "tea").answer == "['tea'] 1"
    assert "plasters" not in contents(second.get_memories()) and not template.get_memories()


def test_model_copy_starts_from_the_role_as_it_is_and_a_clone_as_it_was_built():
    run_sync(shop := Shop(), "plasters")
    assert run_sync(shop.model_copy(), "tea").answer == "['plasters', 'tea'] 2"
    assert run_sync(shop.clone(), "tea").answer == "['tea'] 1"
    assert shop.basket.items == ["plasters"]


def test_an_object_that_was_passed_in_or_holds_a_lock_stays_shared():
    class Client:
        def __init__(self):
            self.lock = threading.Lock()

    class Caller(Role):
        client: Any = Field(default_factory=Client)

    database, caller = Basket(), Caller()
    assert Shop(basket=database).clone().basket is database
    assert caller.clone().client is caller.client


def test_a_typed_message_loads_from_its_own_json():
    said = run_sync(Role(output=Vote), "Vote.", llm=ScriptedLLM([{"name": "Li"}])).messages[-1]
    loaded = Message.model_validate_json(said.model_dump_json())
    assert (loaded.content, loaded.instruct_content.name) == (said.content, "Li")
