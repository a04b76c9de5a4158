"""A server's state is kept, or the model is told that it was lost. The servers are real, the models scripted."""

import json
import sys
from contextlib import nullcontext
from functools import partial
from pathlib import Path

import anyio
import pytest

from rolecall import (
    SOP,
    ConfigError,
    GroupChat,
    Hook,
    ReAct,
    Role,
    RunError,
    Step,
    Team,
    replay,
    resume,
    run,
    run_sync,
)
from rolecall.actions.mcp import MCPServer
from rolecall.testing import ScriptedLLM, assert_resumable, call
from tests.actions.mcp.helpers import SDK, alive, listening, observed, shop, started
from tests.kit import observations, prompt

pytest.importorskip("mcp")
pytestmark = pytest.mark.anyio

ADD, CHECKOUT = call("add", item="kettle"), call("checkout")
FULL, EMPTY = "Bought ['kettle'].", "Bought []."
TOLD = "(told) "


def seen(result):
    """The run's observations, with a short mark for the notice."""
    notice = "[Note: this call went over a new connection to the MCP server shop."
    return [TOLD + text.partition("\n")[2] if notice in text else text for text in observations(result)]


async def turn(target, *calls, **options):
    return seen(await run(target, "Go", llm=ScriptedLLM([*calls, "Done"]), **options))


async def session_turn(server, *calls, session="ann"):
    return await turn(Role(tools=[server]), *calls, journal="runs.db", session=session)


async def approved_checkout(server):
    options = {"llm": ScriptedLLM([ADD, CHECKOUT, "Done"]), "journal": "runs.db"}
    paused = await run(Role(tools=[server]), "Buy a kettle.", **options)
    return await resume(Role(tools=[server]), paused.run_id, answers={paused.pending[0].id: True}, **options)


async def test_after_a_pause_the_model_is_told_and_a_replay_shows_the_same():
    result = await approved_checkout(shop(approval=["checkout"]))
    assert seen(result) == ["Added.", TOLD + EMPTY]
    again = await replay(Role(tools=[shop(approval=["checkout"])]), result.run_id, journal="runs.db")
    assert (again.divergence, seen(again)) == (None, seen(result))


async def test_a_kept_connection_outlasts_a_pause():
    async with shop(approval=["checkout"]) as server:
        assert seen(await approved_checkout(server)) == ["Added.", FULL]


@pytest.mark.slow
@pytest.mark.parametrize("anyio_backend", ["asyncio", "trio"])
async def test_a_kept_connection_serves_the_turns_of_a_session_and_ends_with_its_block():
    async with shop() as server:
        await session_turn(server, ADD)
        async with server:
            assert await session_turn(server, CHECKOUT) == [FULL]
        (pid,) = started()
        assert alive(pid)
    assert not alive(pid)
    assert await session_turn(server, CHECKOUT, CHECKOUT) == [TOLD + EMPTY, EMPTY]


async def test_a_role_that_is_run_again_or_loaded_from_a_dump_keeps_the_state_too():
    async with shop() as server:
        first, second = Role(tools=[server]), Role(tools=[server])
        await turn(first, ADD)
        second.load_state(first.dump_state())
        assert await turn(first, CHECKOUT) == await turn(second, CHECKOUT) == [FULL]


async def test_a_conversation_that_comes_to_a_kept_connection_is_told_and_a_new_one_is_not():
    await session_turn(shop(), ADD)
    async with shop() as server:
        assert await session_turn(server, CHECKOUT, session="bob") == [EMPTY]
        assert await session_turn(server, call("checkout", strict=True)) == [TOLD + EMPTY]  # as an error
        assert await session_turn(server, CHECKOUT) == [EMPTY]


async def test_after_a_reconnect_the_model_is_told_once():
    async with shop() as server:
        role = Role(tools=[server])
        await turn(role, ADD, call("die"))
        assert await turn(role, CHECKOUT, CHECKOUT) == [TOLD + EMPTY, EMPTY]


async def test_a_later_turn_in_the_text_protocol_is_told():
    role = Role(tools=[shop(prefix="shop.")], mode=ReAct(protocol="text"))
    for action, expected in (("add", "Added."), ("checkout", TOLD + EMPTY)):
        replies = [f'Action: shop.{action}\nAction Input: {{"item": "kettle"}}', "Final Answer: Done"]
        assert seen(await run(role, "Go", llm=ScriptedLLM(replies))) == [expected]


def planner(action, request):
    if "Make a short plan" in prompt(request):
        return json.dumps([{"id": "1", "task": "Shop"}])
    if "review the progress" in prompt(request):
        return "FINISH: Done."
    return "Done." if request.messages[-1]["role"] == "tool" else action


async def test_a_step_in_a_later_turns_plan_is_told():
    for action, expected in ((ADD, "Added."), (CHECKOUT, TOLD + EMPTY)):
        role, llm = Role(tools=[shop()], mode="plan_and_act"), ScriptedLLM(partial(planner, action))
        assert seen(await run(role, "Go", llm=llm, journal="runs.db", session="ann")) == [expected]


@pytest.mark.slow
async def test_a_planning_role_that_is_run_again_on_a_kept_connection_is_not_told():
    async with shop() as server:
        role = Role(tools=[server], mode="plan_and_act")
        for action, expected in ((ADD, "Added."), (CHECKOUT, FULL)):
            assert seen(await run(role, "Go", llm=ScriptedLLM(partial(planner, action)))) == [expected]


@pytest.mark.slow
async def test_each_step_of_one_role_is_told_that_its_own_work_was_lost():
    def sop():
        clerk = Role(tools=[shop(approval=["checkout"])])
        return SOP("buy", [Step(id=name, role=clerk, prompt="Buy.") for name in "ab"])

    def script(request):
        return [ADD, CHECKOUT, "Done"][sum(message["role"] == "tool" for message in request.messages)]

    options = {"llm": ScriptedLLM(script), "journal": "runs.db"}
    paused = await run(sop(), "Go", **options)
    result = await resume(sop(), paused.run_id, answers={q.id: True for q in paused.pending}, **options)
    assert seen(result) == ["Added.", "Added.", TOLD + EMPTY, TOLD + EMPTY]


@pytest.mark.slow
async def test_the_model_is_told_when_a_hook_has_asked_a_model_about_the_call():
    class Asking(Hook):
        async def on_tool(self, call, context, proceed):
            await ScriptedLLM(["Yes."]).aask("Is this safe?")
            return await proceed(call)

    role = Role(tools=[shop()], hooks=[Asking()])
    assert [await turn(role, ADD), await turn(role, CHECKOUT)] == [["Added."], [TOLD + EMPTY]]


async def test_a_role_is_told_that_its_teammates_work_was_lost():
    def team():
        server = shop(approval=["checkout"])
        return Team([Role(name="A", tools=[server]), Role(name="B", tools=[server], watch="A")])

    options = {"llm": ScriptedLLM({"A": [ADD, "Yours."], "B": [CHECKOUT, "Done"]}), "journal": "runs.db"}
    paused = await run(team(), "Buy a kettle.", **options)
    result = await resume(team(), paused.run_id, answers={paused.pending[0].id: True}, **options)
    assert seen(result) == ["Added.", TOLD + EMPTY]


def with_delegate(server):
    boss = Role(name="Boss", tools=[Role(name="Aide", tools=[server]).as_tool()])
    ask = call("Aide", task="Shop.")
    return boss, {"Boss": [ask, "Buy?", ask, "Done"], "Aide": [ADD, "Ready.", CHECKOUT, "Ready."]}


def with_handoff(server):
    first = Role(name="A", tools=[server], handoffs=[Role(name="B", tools=[server])])
    return first, {"A": [ADD, call("transfer_to_B")], "B": ["Buy?", CHECKOUT, "Done"]}


@pytest.mark.slow
@pytest.mark.parametrize("build", [with_delegate, with_handoff])
@pytest.mark.parametrize("is_kept", [False, True])
async def test_a_role_that_did_not_make_the_earlier_turns_calls_is_told_too(build, is_kept):
    server = shop()
    options = {"llm": ScriptedLLM(build(server)[1]), "journal": "runs.db", "session": "ann"}
    async with server if is_kept else nullcontext():
        first, second = [seen(await run(build(server)[0], "Go", **options)) for _ in range(2)]
    assert (first[0], second[0]) == ("Added.", FULL if is_kept else TOLD + EMPTY)


async def test_a_delegate_under_a_hook_is_told_after_a_pause():
    class Passing(Hook):
        async def on_tool(self, call, context, proceed):
            return await proceed(call)

    def boss():
        return with_delegate(shop(approval=["checkout"]))[0]

    llm = ScriptedLLM({"Boss": [call("Aide", task="Shop."), "Done"], "Aide": [ADD, CHECKOUT, "Ready."]})
    options = {"llm": llm, "journal": "runs.db", "hooks": [Passing()]}
    paused = await run(boss(), "Go", **options)
    result = await resume(boss(), paused.run_id, answers={paused.pending[0].id: True}, **options)
    assert seen(result) == ["Added.", TOLD + EMPTY, "Ready."]


@pytest.mark.slow
async def test_a_run_with_a_server_resumes_from_every_event():
    await assert_resumable(lambda: Role(tools=[shop()]), "Go", llm=ScriptedLLM([ADD, CHECKOUT, "Done"]))


async def test_nothing_is_said_where_no_earlier_call_reached_the_server():
    role = Role(tools=[shop()], permissions={"add": "deny"})
    await run(role, "Hello", llm=ScriptedLLM(["I can add things, and checkout."]))
    assert (await turn(role, ADD, CHECKOUT))[1] == EMPTY


async def test_a_tool_steps_result_stays_data_and_the_loss_goes_into_the_trace():
    def sop():
        steps = [
            Step(id="add", tool="add", args={"item": "kettle"}),
            Step(id="sign", approve="Buy?", needs="add"),
            Step(id="buy", tool="checkout", needs="sign"),
        ]
        return SOP("buy", steps, tools=[shop()])

    paused = await run(sop(), "Go", journal="runs.db")
    result = await resume(sop(), paused.run_id, journal="runs.db", answers={paused.pending[0].id: True})
    assert result.answer == EMPTY
    assert sum("new connection" in event.text for event in result.events if event.kind == "note") == 1


async def test_a_run_keeps_the_connection_when_the_block_ends_first():
    server = await shop().__aenter__()

    async def leave(request):  # in another task, as in a notebook's later cell
        await server.__aexit__(None, None, None)
        return CHECKOUT

    assert await turn(Role(tools=[server]), ADD, leave) == ["Added.", FULL]
    assert not alive(started()[0])


async def test_a_block_fails_at_once_if_its_server_does_not_start():
    server = MCPServer("no-such-program")
    for _ in range(2):
        with pytest.raises(ConfigError, match="no-such-program was not found"):
            await server.__aenter__()


async def test_a_kept_connection_is_refused_to_another_event_loop():
    async with shop() as server:
        with pytest.raises(RunError, match="another thread's event loop"):
            await anyio.to_thread.run_sync(partial(run_sync, Role(tools=[server]), "Go", llm=ScriptedLLM([])))


@pytest.mark.slow
async def test_an_http_server_without_sessions_loses_nothing_with_a_connection():
    with listening(SDK, "http", "0") as base:
        server = MCPServer(f"{base}/mcp", headers={"Authorization": "Bearer right-key-1234"})
        assert [await session_turn(server, call("add", a=1, b=b)) for b in (1, 2)] == [["2"], ["3"]]


@pytest.mark.slow
async def test_an_sdk_server_is_kept_and_its_structured_content_is_not_given_twice():
    async with MCPServer(sys.executable, [SDK]) as server:
        (total,), (cities,) = (
            await observed(server, call("add", a=1, b=2)),
            await observed(server, call("cities")),
        )
    assert (total.text, cities.text.count("北京"), cities.text.count("Oslo")) == ("3", 1, 1)


@pytest.mark.slow
@pytest.mark.parametrize(("args", "options"), [([], {"sequential": True}), (["marked"], {})])
async def test_the_calls_of_one_reply_keep_their_order(args, options):
    server = MCPServer(sys.executable, [Path(__file__).with_name("basket_server.py"), *args], **options)
    assert await turn(Role(tools=[server]), [ADD, CHECKOUT]) == ["Added.", FULL]


@pytest.mark.slow
async def test_a_role_is_told_although_a_teammate_has_only_now_read_the_first_turn():
    def chat(*speakers):
        order = iter(speakers)
        return GroupChat([Role(name="A", tools=[shop()]), Role(name="B")], lambda _: next(order, None))

    llm = ScriptedLLM({"A": [ADD, "Buy?", CHECKOUT, "Done"], "B": ["Yes."]})
    options = {"llm": llm, "journal": "runs.db", "session": "ann"}
    await run(chat("A"), "A kettle.", **options)
    assert seen(await run(chat("B", "A"), "Go on.", **options)) == [TOLD + EMPTY]
