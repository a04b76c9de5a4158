import subprocess
import sys

import anyio
import pytest

from rolecall import LLM, Limits, ModelResponse, Role, Team, UserRequirement, replay, run, stream
from rolecall.testing import FakeServer, ScriptedLLM, call
from tests.kit import add, contents, doing, observations, saying

pytestmark = pytest.mark.anyio


class Greedy(LLM):
    """A stand-in that wants to write `wants` tokens, at a dollar a thousand."""

    def __init__(self, wants=200):
        self.wants, self.caps, self.busy, self.most_busy = wants, [], 0, 0

    def price(self, input_tokens, output_tokens):
        return (input_tokens + output_tokens) / 1000

    async def complete(self, request, on_text=None):
        self.caps.append(request.max_tokens)
        self.busy += 1
        self.most_busy = max(self.most_busy, self.busy)
        await anyio.sleep(0.001)
        self.busy -= 1
        tokens = min(self.wants, request.max_tokens or self.wants)
        whole = tokens == self.wants
        return ModelResponse(
            "whole" if whole else "half",
            finish_reason="stop" if whole else "length",
            input_tokens=10,
            output_tokens=tokens,
        )


def crowd(**options):
    return Team([Role(name=f"R{n}") for n in range(100)], **options)


@pytest.mark.slow
@pytest.mark.parametrize(
    "options", [{"limits": Limits(max_tokens=10_000)}, {"limits": Limits(max_cost=10)}, {"investment": 10}]
)
async def test_a_hundred_roles_cannot_overspend(options):
    result = await crowd(**options).run("go", llm=Greedy())
    assert result.stop == "budget" and 9500 < result.usage.tokens <= 10_000 and result.usage.cost <= 10 + 1e-9
    assert set(contents(result.messages)) == {"go", "whole"}


async def test_an_ample_budget_leaves_roles_concurrent():
    llm = Greedy()
    result = await crowd(limits=Limits(max_tokens=1_000_000)).run("go", llm=llm)
    assert result.ok and result.usage.model_calls == 100 and llm.most_busy > 10


async def test_a_reply_longer_than_its_reservation_is_asked_for_again_not_cut():
    llm = Greedy(wants=6000)
    result = await run(Role(), "go", llm=llm, limits=Limits(max_tokens=40_000))
    assert (result.ok, result.answer, llm.caps) == (True, "whole", [4096, 16384])
    result = await run(Role(), "go", llm=llm, limits=Limits(max_tokens=8000))
    assert (result.stop, result.answer) == ("budget", None) and result.usage.tokens <= 8000


async def test_a_reply_that_was_asked_for_again_replays():
    limits = Limits(max_tokens=40_000)
    await run(Role(), "go", llm=Greedy(wants=6000), limits=limits, journal="runs.db", run_id="r")
    result = await replay(Role(), "r", journal="runs.db")
    assert (result.answer, result.divergence) == ("whole", None)


async def test_an_unknown_price_is_said_once_and_missing_usage_is_estimated():
    team = Team([Role(name="A"), Role(name="B")], investment=1)
    with pytest.warns(match="price of .* is unknown") as warned:
        result = await team.run("go", llm=ScriptedLLM(["a", "b"]))
    usage = result.usage
    assert (len(warned), usage.cost, usage.unpriced_calls, usage.estimated_calls) == (1, None, 2, 2)
    assert usage.tokens > 0


async def test_a_roles_own_budget_counts_only_its_calls():
    def team(most):
        return Team([Role(name="A"), Role(name="B", watch="A", limits=Limits(max_tokens=most))])

    assert (await team(300).run("go", llm=Greedy())).ok
    result = await team(100).run("go", llm=Greedy())
    assert result.stop == "budget" and result.usage.roles["B"].tokens <= 100


async def test_what_run_sets_overrides_the_targets_limits_and_leaves_the_rest():
    def script():
        return ScriptedLLM([call("add", a=n, b=0) for n in range(3)] + ["ok"])

    role = Role(tools=[add], limits=Limits(max_steps=1, max_tool_calls=2))
    for target in (role.clone(), Team([role.clone()])):
        result = await run(target, "go", llm=script(), limits=Limits(max_steps=9))
        assert (result.stop, result.usage.tool_calls) == ("max_tool_calls", 2)


async def test_max_tool_calls_holds_within_one_reply():
    llm = ScriptedLLM([[call("add", a=n, b=0) for n in range(5)]])
    result = await run(Role(tools=[add]), "go", llm=llm, limits=Limits(max_tool_calls=3))
    assert (result.stop, len(observations(result))) == ("max_tool_calls", 3)


async def test_max_steps_ends_only_that_turn():
    llm = ScriptedLLM([call("add", a=1, b=1), "guess"])
    team = Team([Role(name="A", tools=[add], limits=Limits(max_steps=1)), saying("B", watch="A")])
    result = await team.run("go", llm=llm)
    assert (result.answer, result.stop, result.stops) == ("from B", "max_steps", {"A": "max_steps"})


@pytest.mark.slow
async def test_a_timeout_ends_a_hung_call_and_keeps_what_came_before():
    cancelled = []

    async def hang():
        try:
            await anyio.sleep_forever()
        finally:
            cancelled.append(True)

    role = Role(tools=[add, hang])
    llm = ScriptedLLM([[call("add", a=1, b=2), call("hang")], "back"])
    tasks = len(anyio.get_running_tasks())
    result = await run(role, "go", llm=llm, limits=Limits(max_seconds=0.3))
    assert (result.stop, observations(result), cancelled) == ("timeout", ["3"], [True])
    assert len(anyio.get_running_tasks()) == tasks
    assert (await role.run("again", llm=llm)).content == "back"


async def test_a_roles_own_max_seconds_in_a_team_ends_only_its_turn():
    async def hang(role):
        await anyio.sleep_forever()

    result = await Team([doing(hang, "Slow", limits=Limits(max_seconds=0.01)), saying("A")]).run("go")
    assert (result.answer, result.stops) == ("from A", {"Slow": "timeout"})


async def test_cancelling_a_hung_request_leaves_no_connection():
    with FakeServer(faults={"stall": 1}) as server, anyio.fail_after(20):
        async with stream(Role(), "go", llm=server.llm()) as events:
            while not server.faults_served:
                await anyio.sleep(0.005)
        while server.connections_open:
            await anyio.sleep(0.005)
    assert (events.result.stop, contents(events.result.messages)) == ("cancelled", ["go"])


@pytest.mark.slow
def test_a_hung_sync_tool_does_not_keep_the_process_alive():
    program = """
import threading
from rolecall import Limits, Role, run_sync, tool
from rolecall.testing import ScriptedLLM, call

def hang():
    threading.Event().wait()

result = run_sync(Role(tools=[hang]), "go", llm=ScriptedLLM([call("hang")]), limits=Limits(max_seconds=0.3))
print(result.stop, [event.error for event in result.events if event.kind == "tool_result"])
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, timeout=60)
    assert (done.returncode, done.stdout) == (0, "timeout ['Cancelled; its outcome is unknown.']\n")


@pytest.mark.parametrize(
    "watches", [{"A": "B", "B": "A"}, {"A": "C", "B": "A", "C": "B"}, {"A": "BC", "B": "AC", "C": "AB"}]
)
async def test_roles_that_only_echo_each_other_are_stopped(watches):
    roles = [Role(name=name, watch=list(watched)) for name, watched in watches.items()]
    result = await Team(roles).run(idea="go", send_to="A", llm=ScriptedLLM(lambda _: "Thank you!"))
    assert result.stop == "repetition" and result.usage.model_calls < 40


async def test_the_same_words_are_no_echo_while_state_changes():
    async def tick(role):
        role.ticks += 1
        return "next" if role.ticks < 20 else None

    team = Team([doing(tick, "A", ticks=0, watch=[UserRequirement, "B"]), saying("B", "ok", watch="A")])
    assert (await team.run("go")).ok and team.roles["A"].ticks == 20
