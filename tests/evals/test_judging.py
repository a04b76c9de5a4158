import csv
from collections import Counter
from pathlib import Path

import anyio
import pytest

from rolecall import ConfigError, Limits, ModelError, ModelResponse, OpenAIChat, Role
from rolecall.evals import evaluate
from rolecall.evals.report import read_results
from rolecall.testing import FakeServer, Fault, Judge, ScriptedLLM

pytestmark = pytest.mark.anyio

TASKS = [{"task": "Greet Ann."}, {"task": "Greet Bo."}]
HALF = {"score": 0.5, "reason": "Curt."}
STORED = {"modes": "direct", "concurrency": 1, "journal": "j.db"}


def scores(report):
    return [result.score for result in report.results]


async def test_data_without_answers_is_model_judged_and_the_judges_cost_stands_apart():
    def reply(text, tokens, cost):
        return lambda request: ModelResponse(text, input_tokens=tokens, output_tokens=1, cost=cost)

    llm = ScriptedLLM(
        {"Assistant": reply("Hi.", 9, 0.25), "Judge": reply('{"score": 0.5, "reason": "Curt."}', 999, 2)}
    )
    report = await evaluate(TASKS, scorer=Judge("Be warm."), llm=llm, limits=Limits(max_cost=1), **STORED)
    mode = report.to_json()["modes"]["direct"]
    assert (report.scorer, mode["accuracy"], report.results[0].remark) == ("model-judged", 0.5, "Curt.")
    assert (mode["model_calls"], mode["input_tokens"], mode["cost"]) == (2, 18, 0.5)
    assert (mode["judge_calls"], mode["judge_tokens"], mode["judge_cost"]) == (2, 2000, 4)
    assert "model-judged, by scripted" in report.notes[0]
    assert "Greet Ann." in llm.requests[1].messages[1]["content"]
    assert "Be warm" not in str(llm.requests[0].messages)
    assert read_results(report.results_file) == report.results
    report.save("r.csv")
    row = next(csv.DictReader(Path("r.csv").read_text("utf-8-sig").splitlines()))
    assert (row["judge_model"], row["judge_cost"], row["cost"]) == ("scripted", "2.0", "0.25")


async def test_an_eval_without_a_judge_writes_none_of_its_fields():
    report = await evaluate([{"task": "1?", "answer": 1}], modes="direct", llm=ScriptedLLM(["1"]))
    report.save("r.csv")
    assert scores(report) == [1] and "judge" not in str(report.to_json()) + Path("r.csv").read_text()


async def test_a_verdict_is_paid_for_once_and_is_not_reused_for_another_rubric_model_or_reference():
    with FakeServer(lambda request: "Hi.") as target, FakeServer(lambda request: HALF) as judge:

        async def calls(rubric="Be warm.", model="a", data=TASKS, **more):
            before = len(target.requests), len(judge.requests)
            scorer = Judge(rubric, llm=judge.llm(model))
            report = await evaluate(data, scorer=scorer, llm=target.llm(), **STORED | more)
            assert {(r.score, r.judge_calls, r.judge_model) for r in report.results} == {(0.5, 1, model)}
            return len(target.requests) - before[0], len(judge.requests) - before[1]

        assert [await calls(limit=1), await calls(), await calls()] == [(1, 1), (1, 1), (0, 0)]
        assert await calls(rubric="Be brief.") == await calls(model="b") == (0, 2)
        assert await calls(data=[TASKS[0] | {"answer": "Hello, Ann."}]) == (0, 1)
        assert await calls(trial=2, limit=1) == (1, 1)


async def test_an_interrupted_eval_asks_only_for_the_verdict_that_was_under_way():
    class Model(ScriptedLLM):
        async def complete(self, request, on_text=None):
            if len(self.requests) == 3 and not interruption.cancel_called:
                interruption.cancel()
                await anyio.sleep_forever()
            return await super().complete(request, on_text)

    llm = Model({"Assistant": ["Hi."] * 2, "Judge": [HALF] * 2})
    with anyio.CancelScope() as interruption:
        await evaluate(TASKS, scorer=Judge("Be warm."), llm=llm, **STORED)
    assert interruption.cancelled_caught
    assert scores(await evaluate(TASKS, scorer=Judge("Be warm."), llm=llm, **STORED)) == [0.5, 0.5]
    assert Counter(request.role for request in llm.requests) == {"Assistant": 2, "Judge": 2}


@pytest.mark.parametrize("failure", [["Fine."] * 3, [ModelError("HTTP 500")]])
async def test_a_missing_verdict_is_a_failure_with_a_note_and_is_asked_for_again(failure):
    llm = ScriptedLLM({"Assistant": ["Hi."] * 2, "Judge": [HALF, *failure, HALF]})
    first = await evaluate(TASKS, scorer=Judge("Be warm."), llm=llm, **STORED)
    assert (scores(first), first.modes["direct"].failed) == ([0.5, 0], 1)
    assert first.results[1].error.startswith("The judge gave no verdict")
    assert "no verdict on 1 of the answers" in first.notes[-1]
    assert scores(await evaluate(TASKS, scorer=Judge("Be warm."), llm=llm, **STORED)) == [0.5, 0.5]
    assert not llm.unused


async def test_a_judge_that_cannot_be_used_is_an_error_and_not_a_score():
    llm = ScriptedLLM(lambda request: "Hi.")
    with pytest.raises(ConfigError, match="No model is set up"):
        await evaluate(TASKS, scorer=Judge("Be warm.", llm=OpenAIChat()), llm=llm)
    assert not llm.requests
    with pytest.raises(ModelError, match=r"no verdict on any answer.*'Hi\.'"):
        await evaluate(TASKS, modes="direct", scorer=Judge("Be warm."), llm=llm)
    with FakeServer([Fault(401, {"error": "Incorrect API key"})]) as server:
        with pytest.raises(ModelError, match="Incorrect API key"):
            await evaluate(TASKS, scorer=Judge("Be warm.", llm=server.llm()), llm=llm, **STORED)
        assert len(server.requests) == 1


async def test_the_judge_gets_the_reference_but_no_key_and_no_failed_item(monkeypatch):
    monkeypatch.setenv("SHOP_API_KEY", key := "sk-made-up-0123456789")
    llm = ScriptedLLM({"A": [KeyError("x"), key], "Judge": [HALF]})
    data = [task | {"answer": "Good day."} for task in TASKS]
    report = await evaluate(data, target=Role("A"), scorer=Judge("Be warm."), llm=llm, concurrency=1)
    assert [(result.score, result.judge_calls) for result in report.results] == [(0, 0), (0.5, 1)]
    question = llm.requests[-1].messages[1]["content"]
    assert '"reference": "Good day."' in question and key not in question
    assert 'shown "answer" as the right answer' in report.notes[-1]
