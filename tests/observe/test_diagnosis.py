import json
import re

import pytest

from rolecall import SOP, Action, Limits, Message, Role, RunError, Step, Team, resume, run, run_sync
from rolecall.cli import main
from rolecall.errors import ContextOverflow, OutputError
from rolecall.llm.content import tokens_of
from rolecall.model_types import ModelResponse
from rolecall.observe.diagnosis import diagnose
from rolecall.scenarios import werewolf
from rolecall.testing import FakeServer, ScriptedLLM, call
from rolecall.viewer.model_diagnosis import diagnose_with_model

pytestmark = pytest.mark.anyio


def price(fruit: str, kilos: int = 1) -> int:
    """Price of some fruit."""
    return {"apple": 10}[fruit] * kilos


def clerk():
    return Role(name="Clerk", goal="Quote prices", tools=[price])


def problems(result):
    return {finding.kind: finding for finding in reversed(diagnose(result.events)) if finding.problem}


def opinion(seq):
    return {"seq": seq, "wrong": "It asked for pears.", "change": "List the fruit in the tool's description."}


async def test_healthy_runs_have_no_problems():
    boss = Role(name="Boss", tools=[clerk().as_tool()])
    script = {"Boss": [call("Clerk", task="Apples?"), "10"], "Clerk": [call("price", fruit="apple"), "10"]}
    chain = Team([Role(name="Writer"), Role(name="Editor", watch=["Writer"])])
    steps = [Step(id="draft", prompt="${input}"), Step(id="edit", prompt="${draft}")]
    hosted = Team([Role(name="Writer", mode=SOP("article", steps))])
    for target, replies in [
        (boss, script),
        (chain, "ab"),
        (SOP("article", steps), "ab"),
        (hosted, "ab"),
        (werewolf.make_team(1), ""),
    ]:
        result = await run(target, "Go", llm=ScriptedLLM(replies if target is boss else list(replies)))
        assert result.ok and not problems(result)


async def test_a_loop_is_reported_at_its_first_call_whatever_the_order_of_the_arguments():
    calls = [call("price", fruit="apple", kilos=2), call("price", kilos=2, fruit="apple")] * 2
    result = await run(clerk(), "Apples?", llm=ScriptedLLM([*calls, "20"]), limits=Limits(max_repeats=None))
    loop, first = problems(result)["loop"], next(e for e in result.events if e.kind == "action")
    assert (loop.seq, loop.step, loop.role) == (first.seq, first.key, "Clerk") and "4 times" in loop.text


async def test_polling_that_gets_new_results_is_no_loop():
    states = iter(["queued", "running", "done"])

    def poll() -> str:
        """Poll."""
        return next(states)

    llm = ScriptedLLM([call("poll")] * 3 + ["Done"])
    assert not problems(await run(Role(name="Watcher", tools=[poll]), "Wait", llm=llm))


async def test_roles_that_thank_each_other_for_ever_are_a_loop_ended_by_a_limit():
    team = Team([Role(name="A", watch=["UserRequirement", "B"]), Role(name="B", watch=["A"])])
    limits = Limits(max_rounds=8, max_repeats=None)
    found = problems(await run(team, "Go", llm=ScriptedLLM(lambda request: "Thanks!"), limits=limits))
    assert 'A woke B with the same message 4 times: "Thanks!"' in found["loop"].text
    assert "max_rounds=8" in found["limit"].text


async def test_a_tool_that_keeps_failing_is_reported_and_one_slip_is_not():
    slips = [call("price", fruit=fruit) for fruit in ("pear", "plum", "apple")]
    found = problems(await run(clerk(), "Fruit?", llm=ScriptedLLM([*slips, "10"])))
    assert (
        "price failed in 2 of 3 calls" in found["failing_tool"].text and "pear" in found["failing_tool"].text
    )
    assert not problems(await run(clerk(), "Fruit?", llm=ScriptedLLM([*slips[1:], "10"])))


async def test_unreadable_replies_are_counted():
    result = await run(
        Role(name="Counter", output=list[int]), "Count", llm=ScriptedLLM(["one", "two", "[3]"])
    )
    assert "Counter's reply could not be read 2 times" in problems(result)["unreadable"].text


async def test_a_misspelt_watch_shows_as_a_message_that_woke_nobody_and_a_role_that_never_acted():
    writer = Role(name="Writer", actions=[Action(name="Draft", instruction="Write")])
    result = await run(Team([writer, Role(name="Editor", watch=["Drafts"])]), "Go", llm=ScriptedLLM(["Text"]))
    found = problems(result)
    assert found["woke_nobody"].step.startswith("Writer#1/") and "Draft" in found["woke_nobody"].text
    assert found["never_acted"].role == "Editor" and 'Did you mean "Draft"' in found["never_acted"].text


async def test_the_tokens_are_shared_out_by_role_and_the_largest_call_is_named():
    def reply(tokens):
        return [ModelResponse("Yes", input_tokens=tokens - 10, output_tokens=10)]

    team = Team([Role(name="A"), Role(name="B", watch=["A"])])
    result = await run(team, "Go", llm=ScriptedLLM({"A": reply(250), "B": reply(750)}))
    [note] = diagnose(result.events)
    assert (note.kind, note.role, note.problem) == ("tokens", "B", False)
    assert "1,000 tokens" in note.text and "B 75%, A 25%" in note.text


@pytest.mark.parametrize("limit", [{"max_tool_calls": 2}, {"max_steps": 2}, {"max_tokens": 300}])
async def test_the_limit_that_ended_the_run_is_named_with_its_value(limit):
    llm = ScriptedLLM([call("price", fruit="apple", kilos=n) for n in range(9)])
    result = await run(clerk(), "Go", llm=llm, limits=Limits(**limit))
    [(name, value)] = limit.items()
    assert f"{name}={value}" in problems(result)["limit"].text


async def test_an_error_is_reported_until_a_resume_gets_past_it_and_a_crash_is_told_from_work_in_hand():
    with pytest.raises(RunError) as caught:
        await run(clerk(), "Go", llm=ScriptedLLM([OSError("outage")]), journal="runs.db", run_id="one")
    assert "outage" in problems(caught.value.result)["error"].text
    unended = caught.value.result.events[:5]
    assert [f.problem for status in ("crashed", "running") for f in diagnose(unended, status)] == [
        True,
        False,
    ]
    result = await resume(clerk(), "one", journal="runs.db", llm=ScriptedLLM(["10"]))
    assert not [finding for finding in diagnose(result._all_events) if finding.problem]


def long_run():
    """1,200 events of work in Chinese, with one odd call in the middle."""

    def note(text: str) -> str:
        """Take a note."""
        return "已经记下了。" * 60

    replies = [call("note", text="榴莲" if n == 120 else f"苹果 {n}") for n in range(200)]
    role, limits = Role(name="Scribe", tools=[note]), Limits(max_steps=None)
    return run(role, Message("记录水果"), llm=ScriptedLLM([*replies, "记完了"]), limits=limits)


@pytest.mark.slow
@pytest.mark.parametrize("window_is_known", [True, False])
@pytest.mark.parametrize("anyio_backend", ["asyncio"])
async def test_a_long_run_fits_the_context_and_keeps_its_start_its_end_and_the_evidence(window_is_known):
    events = (await long_run()).events

    def reply(request):
        if sum(map(tokens_of, request.messages)) > 4096:
            return ContextOverflow("too long")
        return opinion(int(re.search(r"\[(\d+)\] Scribe action .*榴莲", request.messages[-1]["content"])[1]))

    llm = ScriptedLLM(reply)
    llm.context_window = 4096 if window_is_known else None
    given = await diagnose_with_model(llm, events, diagnose(events), "为什么记了榴莲？")
    prompt = llm.requests[-1].messages[-1]["content"]
    assert events[given.seq].args == {"text": "榴莲"} and (len(llm.requests) == 1) is window_is_known
    assert all(part in prompt for part in ("记录水果", "记完了", "events left out", "Take a note."))


async def test_an_opinion_about_an_event_that_does_not_exist_is_not_passed_on():
    events = (await run(clerk(), "Go", llm=ScriptedLLM(["No."]))).events
    assert (
        await diagnose_with_model(ScriptedLLM([opinion(99), "Hmm", opinion(1)]), events, [], "Rude")
    ).seq == 1
    with pytest.raises(OutputError, match="no event 99"):
        await diagnose_with_model(ScriptedLLM([opinion(99)] * 3), events, [], "Rude")


def test_the_command_prints_findings_as_text_or_json_and_asks_a_model_only_with_a_symptom(capsys):
    llm = ScriptedLLM([call("price", fruit="pear"), call("price", fruit="\x1b[2Jplum"), "Sorry."])
    result = run_sync(clerk(), "Pears?", llm=llm, journal="runs.db")
    action = next(event for event in result.events if event.kind == "action")
    with FakeServer([opinion(action.seq)] * 2) as server:
        command = [
            "diagnose",
            "last",
            "--journal",
            "runs.db",
            "--base-url",
            server.url,
            "--model",
            "scripted",
        ]
        assert main(command) == 0 and not server.requests
        text = capsys.readouterr().out
        assert "1 problem" in text and "Failing tool, at event" in text and "(Clerk#1/observation0)" in text
        assert main([*command, "--symptom", "No price", "--json"]) == 0
        printed = json.loads(capsys.readouterr().out)
        assert [finding["kind"] for finding in printed["findings"]] == ["failing_tool", "tokens"]
        assert printed["opinion"]["step"] == action.key and printed["version"] == 1
        assert main([*command, "--symptom", "No price"]) == 0
        assert "What to change: List the fruit" in capsys.readouterr().out
        assert all(
            part in server.requests[0].messages[-1]["content"]
            for part in ("No price", "Quote prices", "pear")
        )
    assert main(["diagnose", "last", "--journal", "runs.db", "--symptom", "No price"]) == 2
    out, err = capsys.readouterr()
    assert "Failing tool" in out and "OPENAI" in err
