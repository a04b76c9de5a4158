import pytest

from rolecall import SOP, Action, Limits, Message, Role, RunError, Step, Team, run, tool
from rolecall.observe.why import explain
from rolecall.testing import ScriptedLLM, call

pytestmark = pytest.mark.anyio


class Says(Role):
    async def _act(self):
        return self.fields and Message("the text", **self.fields)


def writer(**fields):
    return Says(name="Writer", fields={"cause_by": "Draft", **fields})


def reviewer(**setup):
    return Says(name="Reviewer", fields={"cause_by": "Review"}, **setup)


CASES = {
    "acted": (
        lambda: [writer(), reviewer(watch="Draft")],
        ["took 1 turn", 'woken by "the text" (Draft from Writer)'],
    ),
    "misspelt": (
        lambda: [writer(), reviewer(watch="Drafts")],
        [
            "did not act",
            "watches Drafts",
            'Did you mean "Draft"',
            "published: UserRequirement from the user, Draft",
        ],
    ),
    "addressed elsewhere": (
        lambda: [writer(send_to="Boss"), reviewer(watch="Draft"), Says("Boss", watch=[], fields=None)],
        ["did not act", "was addressed to Boss"],
    ),
    "join": (
        lambda: [writer(), reviewer(watch_all=["Draft", "Tester"]), Says("Tester", watch="Build")],
        ["it has Draft and waits for Tester", "Tester published nothing: it never acted"],
    ),
    "not waking": (lambda: [writer(wake=False), reviewer(watch="Draft")], ["wake=False"]),
    "listening": (lambda: [writer(), reviewer(watch=[], listen="Draft")], ["listening does not wake"]),
    "silent": (lambda: [Says("Reviewer", fields=None)], ["took 1 turn", "without a message"]),
    "own message": (lambda: [reviewer(watch=["UserRequirement", "Review"])], ["its own message"]),
    "upstream failure": (
        lambda: [Role("Writer", llm=ScriptedLLM([KeyError("ink")])), reviewer(watch="Writer")],
        ["Writer published nothing: it failed (KeyError: 'ink')"],
    ),
}


@pytest.mark.parametrize("case", CASES)
async def test_it_gives_the_reason(case):
    roles, phrases = CASES[case]
    text = (await run(Team(roles(), on_error="continue"), "go")).why("Reviewer")
    assert [phrase for phrase in phrases if phrase not in text] == [], text


async def test_it_names_the_limit_that_came_first():
    result = await Team([writer(), reviewer(watch="Draft")]).run(1, "go")
    assert result.why("Reviewer").splitlines() == [
        "Reviewer did not act.",
        "- It watches Draft.",
        '- "the text" (Draft from Writer) reached it in round 1, but its turn never came.',
        "- What was published: UserRequirement from the user, Draft from Writer.",
        "- The run stopped early: max_rounds (max_rounds=1).",
    ]


async def test_it_tells_of_a_turn_cut_short_a_pause_and_a_crash(llm):
    def pay() -> str:
        return "paid"

    llm.script([call(pay), "Enough.", call(pay), ValueError("broken")])
    cut = await run(Role("A", tools=[pay]), "go", limits=Limits(max_steps=1))
    assert "cut short by max_steps" in cut.why("A")
    paused = await run(Role("A", tools=[tool(pay, approval=True)]), "go")
    assert "waiting for an answer to: May A call pay" in paused.why("A")
    with pytest.raises(RunError) as crash:
        await run(Role("A"), "go")
    assert "it failed (ValueError: broken)" in crash.value.result.why("A")


async def test_it_knows_asked_and_delegated_roles_and_rejects_other_names(llm):
    class Chair(Role):
        async def _act(self):
            await self.ask("Your vote?", "Voter")

    llm.script({"Voter": [call("Aide", task="Look it up"), "Aye"], "Aide": ["Found"]})
    result = await run(Team([Chair(), Role("Voter", watch=[], tools=[Role("Aide").as_tool()])]), "go")
    assert 'was asked "Your vote?"' in result.why("Voter")
    assert 'woken by "Look it up"' in result.why("Aide")
    assert result.why("Votr").startswith('This run has no role "Votr". Did you mean "Voter"?')
    assert "has not ended" in explain(result.events[:4], "Voter")


async def test_a_long_run_gets_a_short_answer_that_a_terminal_cannot_obey(llm):
    llm.script(lambda request: f"\x1b[2J{len(request.messages)}")
    roles = [Role("A", watch=["UserRequirement", "B"], actions=[Action(name="Say")]), Role("B", watch="A")]
    text = (await Team(roles).run(60, "go")).why("A")
    assert ("took 30 turns" in text, len(text.splitlines()) < 14, "\x1b" in text) == (True, True, False)


async def test_it_tells_what_became_of_a_roles_steps(llm):
    steps = [
        Step(id="draft", role=Role("Writer"), prompt="Write."),
        Step(id="legal", role=Role("Lawyer"), prompt="Check.", when="draft == 'libel'"),
        Step(id="review", role=Role("Editor"), prompt="Review ${draft}"),
        Step(id="print", role=Role("Printer"), prompt="Print ${review}"),
    ]
    llm.script({"Writer": ["A draft."], "Editor": [ValueError("boom")]})
    with pytest.raises(RunError) as crash:
        await run(SOP(name="article", steps=steps), "go")
    why = crash.value.result.why
    assert "Its step draft is done." in why("Writer")
    assert "Its step legal is skipped: its `when` did not hold (draft == 'libel')." in why("Lawyer")
    assert "Its step review failed: ValueError: boom." in why("Editor")
    assert why("Printer").startswith(
        "Printer did not act.\n- Its step print never started: it needs review (failed)"
    )
