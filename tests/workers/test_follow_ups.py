"""Messages that are sent to a run under way, in each kind of target. The models are scripted."""

import anyio
import pytest

from rolecall import (
    SOP,
    Approve,
    Blocked,
    ConfigError,
    GroupChat,
    Hook,
    Message,
    Role,
    Runner,
    Step,
    Team,
    replay,
    tool,
)
from rolecall.journal.connect import open_store
from rolecall.testing import ScriptedLLM, call
from tests.workers import shop
from tests.workers.conftest import said_to

pytestmark = pytest.mark.anyio


async def sent_during(make, replies, at, text="And this.", **options):
    """Runs a target, and sends it a message while its model is at work on the call of this number."""

    async def reply(request):
        if len(llm.requests) == at:
            await runs.send("one", text)
        return replies[len(llm.requests) - 1]

    llm = ScriptedLLM(reply)
    async with Runner({"a": make}, journal="runs.db", llm=llm, **options) as runs:
        with anyio.fail_after(30):
            result = await runs.result(await runs.submit("a", "Go", run_id="one"))
    assert not (await replay(make(), "one", journal="runs.db", **options)).divergence
    assert len(llm.requests) == len(replies)
    return result, llm


@pytest.mark.parametrize("make", [Role, lambda: Team([Role()])])
async def test_one_that_comes_during_the_last_call_gets_a_turn_of_its_own(make):
    result, llm = await sent_during(make, ["First.", "Second."], at=1)
    assert [message.content for message in result.messages] == ["Go", "First.", "And this.", "Second."]
    assert result.answer == "Second." and said_to(llm)[-1] == ("user", "And this.")


async def test_in_a_team_it_goes_where_the_task_went():
    def team():
        return Team([Role("Writer"), Role("Critic", watch=["Writer"])])

    result, llm = await sent_during(team, ["Draft.", "Fine.", "Shorter.", "Better."], at=2)
    assert [request.role for request in llm.requests] == ["Writer", "Critic"] * 2
    assert llm.requests[2].messages[-1]["content"] == "And this." and result.answer == "Better."


async def test_it_follows_a_handoff():
    _, llm = await sent_during(
        lambda: Role("Triage", handoffs=[Role("Billing")]), [call("transfer_to_Billing"), "Ok."], at=1
    )
    assert llm.requests[-1].role == "Billing" and said_to(llm)[-1] == ("user", "And this.")


async def test_a_delegate_does_not_get_it():
    def boss():
        return Role("Boss", tools=[Role("Aide").as_tool()])

    _, llm = await sent_during(boss, [call("Aide", task="Look."), "Seen.", "Done."], at=1)
    assert ["And this." in repr(request.messages) for request in llm.requests] == [False, False, True]


async def test_a_group_chat_s_next_speaker_hears_it():
    def chat():
        return GroupChat(
            [Role("A"), Role("B")], speaker="in_order", until=lambda message: message.content == "Bye."
        )

    _, llm = await sent_during(chat, ["Hello.", "Bye."], at=1)
    assert ("user", "And this.") in said_to(llm)


async def test_a_role_with_code_of_its_own_gets_it_as_news():
    class Own(Role):
        async def _act(self):
            return await self.llm.aask(self.rc.news[-1].content)

    result, llm = await sent_during(Own, ["First.", "Second."], at=1)
    assert result.answer == "Second." and said_to(llm)[1:] == [("user", "And this.")]


async def test_a_hook_that_blocks_it_ends_the_run_and_it_is_kept_nowhere():
    class Strict(Hook):
        async def on_input(self, message, context):
            if "forbidden" in message.content:
                raise Blocked("No.")
            return message

    result, _ = await sent_during(Role, ["First."], at=1, text="A forbidden word.", hooks=[Strict()])
    with open_store("runs.db") as store:
        assert result.stop == "blocked" and "forbidden" not in repr([store.answers("one"), store.read("one")])


async def test_one_that_a_hook_writes_anew_still_gets_its_turn():
    class Rewrite(Hook):
        async def on_input(self, message, context):
            return Message(message.content.upper())

    result, llm = await sent_during(Role, ["First.", "Second."], at=1, hooks=[Rewrite()])
    assert result.answer == "Second." and said_to(llm)[-1] == ("user", "AND THIS.")


async def test_one_for_a_paused_run_outlasts_a_restart():
    llm = shop.clerk().llm
    options = {"targets": {"a": Role(tools=[shop.pay])}, "journal": "runs.db", "llm": llm}
    async with Runner(**options) as runs:
        paused = await runs.result(await runs.submit("a", "Pay"), paused=True)
        await runs.send(paused.run_id, "In euros.")
    async with Runner(**options) as runs:
        await runs.answer(paused.run_id, paused.pending[0].id, Approve())
        assert (await runs.result(paused.run_id)).usage.model_calls == 2
    assert said_to(llm)[-1] == ("user", "In euros.")


async def test_each_of_many_is_either_read_or_refused():
    @tool
    async def nap() -> str:
        return "rested"

    llm, taken = ScriptedLLM(lambda request: "Ok.", latency=0.001), []
    async with Runner({"a": Role(tools=[nap])}, journal="runs.db", llm=llm) as runs:
        for ticks in range(0, 60, 4):
            run_id = await runs.submit("a", "Go")
            for _ in range(ticks):
                await anyio.sleep(0.0001)
            try:
                await runs.send(run_id, "More.")
                taken.append(True)
            except ConfigError:
                taken.append(False)
            assert (
                "More." in [message.content for message in (await runs.result(run_id)).messages]
            ) == taken[-1]
    assert any(taken)


async def test_an_sop_refuses_it():
    async with Runner({"a": SOP("flow", [Step(id="ok", approve="Go on?")])}, journal="runs.db") as runs:
        paused = await runs.result(await runs.submit("a", "Go"), paused=True)
        with pytest.raises(ConfigError, match="Send it a signal"):
            await runs.send(paused.run_id, "Hello?")
