"""`@tool(sequential=True)`. The models are scripted."""

import anyio
import pytest

from rolecall import Approve, Hook, ReAct, Refuse, Role, replay, resume, run, tool
from rolecall.actions.builtin import files
from rolecall.testing import ScriptedLLM, assert_resumable, call
from tests.kit import observations

pytestmark = pytest.mark.anyio
BATCH = [call("write", text="leek soup"), call("edit", old="leek", new="pea"), call("read")]


class Passing(Hook):
    async def on_tool(self, call, context, proceed):
        return await proceed(call)


def cook(log, *, sequential=True, approval=(), **keywords):
    """Each tool waits less than the one before it, so that calls which race end in reverse."""

    async def write(text: str):
        await ticks(20)
        log.append(text)

    async def edit(old: str, new: str):
        await ticks(10)
        log.append(log[-1].replace(old, new) if log else "no menu")

    async def read():
        return log[-1] if log else "no menu"

    tools = [tool(f, sequential=sequential, approval=f.__name__ in approval) for f in (write, edit, read)]
    return Role(tools=tools, **keywords)


async def ticks(count):
    for _ in range(count):
        await anyio.sleep(0)


@pytest.mark.parametrize(("sequential", "menu"), [(True, "pea soup"), (False, "no menu")])
async def test_sequential_calls_take_effect_in_reply_order(sequential, menu):
    result = await run(cook([], sequential=sequential), "Go.", llm=ScriptedLLM([BATCH, "Done."]))
    assert observations(result)[2] == menu


async def test_they_do_in_the_text_protocol_too():
    llm = ScriptedLLM(
        [
            "Action: write[leek soup]\nAction: edit(old='leek', new='pea')\nAction: read()",
            "Final Answer: Done.",
        ]
    )
    assert observations(await run(cook([], mode=ReAct(protocol="text")), "Go.", llm=llm))[2] == "pea soup"


async def test_other_calls_run_beside_them_and_a_failure_stops_none():
    rang = anyio.Event()

    @tool(sequential=True, timeout=10)
    async def wait():
        await rang.wait()
        raise OSError("wrong number")

    async def ring():
        rang.set()

    tools = [wait, ring, tool(lambda: "hung up", name="end", sequential=True)]
    result = await run(
        Role(tools=tools), "Go.", llm=ScriptedLLM([[call("wait"), call("end"), call("ring")], "Done."])
    )
    assert observations(result) == ["Error: OSError: wrong number", "hung up", "null"]


@pytest.mark.parametrize("anyio_backend", ["asyncio", "trio"])
@pytest.mark.parametrize("hooks", [[], [Passing()]])
async def test_the_order_holds_across_pauses(hooks):
    log = []
    options = {"llm": ScriptedLLM([BATCH, "Done."]), "journal": "runs.db"}

    def role():
        return cook(log, approval=("write", "edit"), hooks=hooks)

    result = await run(role(), "Go.", **options)
    for name, done in (("write", []), ("edit", ["leek soup"])):
        assert ([q.tool for q in result.pending], log, result.usage.tool_calls) == ([name], done, len(done))
        result = await resume(role(), result.run_id, answers={result.pending[0].id: Approve()}, **options)
    assert result.ok and observations(result)[2] == "pea soup" and log == ["leek soup", "pea soup"]
    assert (await replay(role(), result.run_id, journal="runs.db")).answer == "Done."


async def test_a_refusal_lets_the_later_calls_go_on():
    llm = ScriptedLLM([BATCH, "Done."])
    result = await run(cook([], approval=["edit"]), "Go.", llm=llm, on_question=lambda question: Refuse())
    assert observations(result)[2] == "leek soup"


async def test_a_run_whose_calls_raced_resumes_with_sequential_tools():
    log, options = [], {"llm": ScriptedLLM([BATCH, "Done."]), "journal": "runs.db"}
    paused = await run(cook(log, sequential=False, approval=["write"]), "Go.", **options)
    answers = {paused.pending[0].id: Approve()}
    result = await resume(cook(log, approval=["write"]), paused.run_id, answers=answers, **options)
    assert result.ok and log == ["no menu", "leek soup"]
    assert (await replay(cook([], approval=["write"]), paused.run_id, journal="runs.db")).ok


@pytest.mark.slow
@pytest.mark.parametrize("hooks", [[], [Passing()]])
async def test_the_order_holds_after_a_crash_anywhere(hooks):
    class Clerk(Role):
        lines: list[int] = []

        @tool(sequential=True)
        async def note(self, number: int):
            await ticks(9 - 3 * number)
            self.lines.append(number)
            return list(self.lines)

    def clerk():
        role = Clerk(hooks=hooks)
        helper = Role(name="Helper").as_tool()
        role.tools = [role.note, tool(helper, sequential=True)]
        return role

    batch = [
        call("note", number=1),
        call("Helper", task="Help."),
        call("note", number=2),
        call("note", number=3),
    ]
    result = await assert_resumable(
        clerk, "Go.", llm=ScriptedLLM({"Helper": ["Helped."], "*": [batch, "Done."]})
    )
    assert observations(result)[-1] == "[1,2,3]"


async def test_a_tool_that_is_taken_away_in_mid_turn_does_not_run():
    ran = []

    class Teller(Role):
        @tool
        async def flag_fraud(self):
            self.permissions, self.tools, self.system_prompt = {"wire": "deny"}, [self.flag_fraud], "Locked."

    role, llm = Teller(), ScriptedLLM([call("flag_fraud"), call("wire"), "Done."])
    role.tools = [role.flag_fraud, tool(lambda: ran.append(1), name="wire")]
    await run(role, "Send it.", llm=llm)
    assert not ran and llm.requests[1].messages[0]["content"] == "Locked." and len(llm.requests[1].tools) == 1


async def test_the_built_in_file_tools_write_edit_and_read_in_reply_order(tmp_path):
    batch = [
        call("write_file", path="menu.txt", content="leek soup"),
        call("edit_file", path="menu.txt", old="leek", new="pea"),
        call("read_file", path="menu.txt"),
    ]
    for _ in range(10):
        llm = ScriptedLLM([batch, "Done."])
        result = await run(
            Role(tools=[files(tmp_path)]), "Fix it.", llm=llm, on_question=lambda question: True
        )
        assert "pea soup" in observations(result)[2]
