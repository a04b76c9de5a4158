import pytest

from rolecall import ConfigError, RunError, run
from rolecall.scenarios.debate import Verdict, make_team
from rolecall.testing import ScriptedLLM, assert_resumable

pytestmark = pytest.mark.anyio
SIDES = {"Tea": "tea is best", "Coffee": "coffee is best", "Water": "water is best"}


def scripted(request):
    if request.role == "Judge":
        return {"reasons": "Clearer.", "winner": "Water"}
    return f"{request.role} speech {sum(m['role'] == 'assistant' for m in request.messages) + 1}"


async def test_sides_speak_in_order_hear_everything_and_are_judged():
    llm = ScriptedLLM(scripted)
    result = await run(make_team(SIDES), "The best drink", llm=llm)
    speeches = [f"{side} speech {n}" for n in (1, 2) for side in SIDES]
    assert [m.content for m in result.messages[1:-1]] == speeches
    assert result.ok and result.output == Verdict(reasons="Clearer.", winner="Water")
    for number, request in enumerate(llm.requests):
        assert all(said in str(request.messages) for said in ["The best drink", *speeches[:number]])
    assert "coffee is best" in llm.requests[1].messages[0]["content"]


async def test_a_winner_who_took_no_part_is_asked_for_again():
    verdicts = [{"reasons": "?", "winner": "Beer"}, {"reasons": "势均力敌。", "winner": None}]
    llm = ScriptedLLM({"评委": verdicts, "正方": ["赞成"], "反方": ["反对"]})
    result = await run(make_team(rounds=1, language="zh"), "辩题", llm=llm)
    assert (result.answer, result.output.winner) == ("平局。势均力敌。", None)


async def test_a_judge_without_a_valid_verdict_is_an_error():
    with pytest.raises(RunError, match="No valid Verdict"):
        await run(make_team(rounds=1), "x", llm=ScriptedLLM(lambda request: "Hmm."))


async def test_a_long_and_repetitive_debate_reaches_the_judge():
    llm = ScriptedLLM({"Judge": scripted, "*": lambda request: "No."})
    result = await run(make_team(SIDES, rounds=35), "x", llm=llm)
    assert result.ok and len(llm.requests) == 106


async def test_a_team_can_hold_a_second_debate():
    team, llm = make_team(SIDES, rounds=1), ScriptedLLM(scripted)
    await run(team, "First motion", llm=llm)
    assert (await run(team, "Second motion", llm=llm)).ok
    assert len(llm.requests) == 8 and "First motion" not in str(llm.requests[-1].messages)


@pytest.mark.parametrize("at", [0, 4, 6])
async def test_a_broken_debate_resumes_without_repeating_a_speech(survives, at):
    result, calls = await survives(lambda: make_team(SIDES), "x", scripted, at)
    assert result.output == Verdict(reasons="Clearer.", winner="Water") and len(calls) == 7


@pytest.mark.parametrize("sides", ["ab", ["a"], ["a", "a"], ["a", " "], ["a", "Judge"]])
def test_sides_that_cannot_debate_are_refused(sides):
    with pytest.raises(ConfigError, match="two or more sides"):
        make_team(sides)


@pytest.mark.slow
async def test_a_debate_resumes_from_every_event():
    result = await assert_resumable(
        lambda: make_team(rounds=1, sides=SIDES), "The best drink", llm=ScriptedLLM(scripted)
    )
    assert result.output.winner == "Water"
