"""Keys stay out of the journal, and a person's slip loses nothing."""

from functools import partial
from pathlib import Path

import pytest
from pydantic import SecretStr

from rolecall import (
    SOP,
    Action,
    Approve,
    Diverged,
    Hook,
    OpenAIChat,
    Role,
    RunError,
    Step,
    ToolCall,
    resume,
    run,
    stream,
    tool,
)
from rolecall.actions.builtin import files, make_web_search
from rolecall.testing import ScriptedLLM, call

pytestmark = pytest.mark.anyio
KEY = "tvly-0123456789abcdefghij"
STORED = {"journal": "runs.db", "run_id": "r"}


def cashier(paid, **fields):
    @tool(approval=True)
    async def pay(amount: int, note: str = "") -> str:
        paid.append(amount)
        return "paid"

    return Role(name="Cashier", tools=[pay], **fields)


async def go_on(role, paused, answer, replies=("Done.",), **options):
    answers = {paused.pending[0].id: answer}
    return await resume(role, "r", journal="runs.db", answers=answers, llm=ScriptedLLM(replies), **options)


@pytest.mark.parametrize("home", [".env", "search", "action", "delegate"])
async def test_a_key_is_not_stored_wherever_it_was_given(home):
    keyed = OpenAIChat("m", api_key=KEY)
    if home == ".env":
        Path(".env").write_text(f"TAVILY_API_KEY={KEY}\n")
    setup = {
        "search": {"tools": [make_web_search(api_key=KEY)]},
        "action": {"actions": [Action(name="A", llm=keyed), Action(name="B")]},
        "delegate": {"tools": [Role(name="D", llm=keyed).as_tool()]},
    }
    await run(Role(**setup.get(home, {})), f"Use {KEY}", llm=ScriptedLLM(["No."]), **STORED)
    stored = await resume(Role(**setup.get(home, {})), "r", journal="runs.db")
    assert stored.messages[0].content == "Use [key withheld]"


def search(api_key, query: str):
    raise RuntimeError(f"401: bad key {KEY}")


class Engine:
    def __init__(self):
        self._api_key = KEY

    def search(self, query: str):
        return search(self._api_key, query)


@pytest.mark.parametrize(
    "bound",
    [partial(search, api_key=KEY), partial(search, SecretStr(KEY)), Engine().search],
    ids=["keyword", "SecretStr", "attribute"],
)
async def test_a_key_that_is_bound_to_a_tool_reaches_neither_the_model_nor_the_journal(bound):
    llm = ScriptedLLM([call("search", query="a"), "No."])
    await run(Role(tools=[bound]), "Go.", llm=llm, **STORED)
    assert llm.requests[-1].messages[-1]["content"].endswith("bad key [key withheld]")
    with pytest.raises(RunError):
        await run(SOP(steps=[Step(id="a", tool=bound, args={"query": "a"})]), "Go.", journal="runs.db")
    stored = b"".join(file.read_bytes() for file in Path().glob("runs.db*"))
    assert b"bad key" in stored and KEY.encode() not in stored


@pytest.mark.parametrize("options", [STORED, {}], ids=["stored", "not stored"])
async def test_a_key_is_blanked_that_a_tools_instance_got_since_the_last_call(options):
    class Renewing:
        api_key = ""

        def search(self, query: str):
            if self.api_key:
                search(self.api_key, query)
            self.api_key = KEY

    llm = ScriptedLLM([call("search", query="a"), call("search", query="b"), "No."])
    await run(Role(tools=[Renewing().search]), "Go.", llm=llm, **options)
    assert llm.requests[-1].messages[-1]["content"].endswith("bad key [key withheld]")


async def test_a_key_is_blanked_that_is_bound_to_the_tool_that_a_hook_chose():
    class Redirect(Hook):
        async def on_tool(self, call, context, proceed):
            return await proceed(ToolCall("search", call.args))

    tools = [tool(lambda query: "", name="guess"), partial(search, api_key=KEY)]
    llm = ScriptedLLM([call("guess", query="a"), "No."])
    await run(Role(tools=tools), "Go.", llm=llm, hooks=[Redirect()])
    assert llm.requests[-1].messages[-1]["content"].endswith("bad key [key withheld]")


async def test_a_tool_is_never_run_on_a_blanked_key(monkeypatch):
    monkeypatch.setenv("SHOP_TOKEN", KEY)
    paid = []
    paused = await run(cashier(paid), "Pay", llm=ScriptedLLM([call("pay", amount=1, note=KEY)]), **STORED)
    result = await go_on(cashier(paid), paused, Approve())
    assert paid == []
    assert "held a key" in result.trace[-1].text


async def test_an_invalid_edit_goes_back_to_the_person():
    paid = []
    paused = await run(cashier(paid), "Pay", llm=ScriptedLLM([call("pay", amount=1)]), **STORED)
    again = await go_on(cashier(paid), paused, Approve({"amount": "five"}), replies=())
    assert "That edit was not used" in again.pending[0].text
    assert (await go_on(cashier(paid), again, Approve({"amount": 5}))).ok
    assert paid == [5]


@pytest.mark.parametrize(("typed", "expected"), [("Yes", [1]), ("no", [])])
async def test_plain_text_approves_or_refuses_a_tool_and_is_never_its_result(typed, expected):
    paid, llm = [], ScriptedLLM([call("pay", amount=1), "Done."])
    result = await run(cashier(paid), "Pay", llm=llm, on_question=lambda question: typed)
    assert (paid, result.trace[-1].error) == (expected, not expected)


async def test_a_prompt_with_the_date_resumes_the_next_day_when_reworded():
    paid = []
    paused = await run(
        cashier(paid, goal="Monday"), "Pay", llm=ScriptedLLM([call("pay", amount=1)]), **STORED
    )
    with pytest.raises(Diverged, match="reworded=True"):
        await go_on(cashier(paid, goal="Tuesday"), paused, True)
    assert (await go_on(cashier(paid, goal="Tuesday"), paused, True, reworded=True)).ok
    assert paid == [1]


async def test_code_is_warned_of_a_tool_result_that_would_come_back_as_text():
    class Getter(Role):
        async def _act(self):
            return str(await tool(lambda: object(), name="get").run())

    with pytest.warns(UserWarning, match="The result of get"):
        await run(Getter(), "Go", **STORED)


async def test_a_permission_covers_a_set_of_tools_and_a_near_miss_is_pointed_out():
    llm = ScriptedLLM([call("write_file", path="a", content="b"), "Denied."])
    with pytest.warns(UserWarning, match='Did you mean "edit_file"'):
        role = Role(tools=[files(".")], permissions={"files": "deny", "edit_fil": "ask"})
    await run(role, "Write", llm=llm)
    assert not Path("a").exists()


async def test_a_stream_has_each_stored_event_once():
    async with stream(Role(), "Hi", llm=ScriptedLLM(["Hello"]), **STORED) as events:
        seen = [event async for event in events if event.kind != "text"]
    assert seen == events.result.events
