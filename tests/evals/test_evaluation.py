import csv
from dataclasses import replace
from pathlib import Path

import anyio
import pytest

from rolecall import SOP, Approve, ConfigError, Limits, ModelError, ReAct, Role, Team, resume, tool
from rolecall.evals import evaluate
from rolecall.evals.digests import digest
from rolecall.evals.report import read_results
from rolecall.testing import FakeServer, Fault, ScriptedLLM, call

pytestmark = pytest.mark.anyio

SUMS = [{"question": f"{n}+{n}", "answer": 2 * n} for n in (1, 2, 3)]


def add_up(request):
    return str(2 * int(request.messages[-1]["content"][0]))


def look_up(key: str) -> str:
    """Look it up."""
    return "2"


def use_the_tool(request):
    last = request.messages[-1]
    return last["content"][0] if last["role"] == "tool" else call("look_up", key="x")


def scores(report):
    return [result.score for result in report.results]


async def test_each_mode_is_measured_and_the_baselines_get_no_tools():
    def reply(request):
        if request.messages[-1]["role"] == "tool":
            return request.messages[-1]["content"]
        if "Make a short plan" in request.messages[0]["content"]:
            return '[{"id": "1", "task": "Multiply", "tool": "calculate", "args": {"expression": "6*7"}}]'
        if "FINISH" in request.messages[0]["content"]:
            return "FINISH: 42"
        return call("calculate", expression="6*7") if request.tools else "Final Answer: 41"

    report = await evaluate([{"question": "6 times 7?", "answer": "6*7\n#### 42"}], llm=ScriptedLLM(reply))
    assert {label: (m.accuracy, m.model_calls, m.tool_calls) for label, m in report.modes.items()} == {
        "direct": (0, 1, 0),
        "cot": (0, 1, 0),
        "act_only": (1, 2, 1),
        "react": (1, 2, 1),
        "plan_and_act": (1, 2, 1),
    }
    assert report.modes["react"].cost is None
    assert list(Path().iterdir()) == []


async def test_hotpotqa_paragraphs_are_a_search_tool_and_a_team_reads_them():
    context = [["Rivers", ["The Nile is long."]], ["Ada", ["Ada was born", " in Leeds."]]]
    rows = [{"question": "Where was Ada born?", "answer": "Leeds", "context": context}]
    llm = ScriptedLLM(["York", call("search_paragraphs", query="Ada"), "Leeds", "Leeds"])
    report = await evaluate(rows, modes="direct,react", llm=llm, concurrency=1)
    assert scores(report) == [0, 1]
    assert "Leeds" not in str(llm.requests[0].messages) + str(llm.requests[1].messages)
    assert llm.requests[2].messages[-1]["content"] == "Ada: Ada was born in Leeds."
    await evaluate(rows, target=Team([Role("Reader")]), llm=llm)
    assert "born in Leeds" in llm.requests[3].messages[-1]["content"]


async def test_a_role_is_cloned_for_each_item_and_keeps_its_language():
    role, llm = Role("Li", mode=ReAct(language="zh")), ScriptedLLM(add_up)
    report = await evaluate(SUMS, target=role, modes=["direct", "cot"], llm=llm)
    assert scores(report) == [1] * 6
    assert all(len(r.messages) == 2 and "答案" in r.messages[0]["content"] for r in llm.requests)
    assert role.mode.style == "react" and not role.get_memories()
    assert list((await evaluate(SUMS, target=role, llm=llm)).modes) == ["react"]


async def test_a_team_or_sop_runs_as_it_is():
    sop = SOP("s", [{"id": "a", "role": "w", "prompt": "${input}"}], roles={"w": {}})
    for target, label in ((Team([Role("A")]), "team"), (sop, "sop")):
        options = {"target": target, "modes": "direct,cot", "llm": ScriptedLLM(add_up), "journal": "j.db"}
        report = await evaluate(SUMS, **options)
        assert (list(report.modes), scores(report)) == ([label], [1, 1, 1])
        assert "runs as it is" in report.notes[0]
        assert (await evaluate(SUMS, **options)).reused == 3


async def test_no_more_items_run_at_once_than_asked():
    running, seen = [], []

    async def reply(request):
        running.append(request)
        await anyio.wait_all_tasks_blocked()
        seen.append(len(running))
        running.pop()
        return "2"

    await evaluate(SUMS * 2, modes="direct", llm=ScriptedLLM(reply), concurrency=2, limit=5)
    assert (len(seen), max(seen)) == (5, 2)


async def test_a_failed_item_scores_zero_and_only_the_servers_failure_is_tried_again():
    with FakeServer(["2", Fault(500), "5", "4"]) as server:
        options = {"modes": "direct", "llm": server.llm(max_retries=0), "concurrency": 1, "journal": "j.db"}
        first = await evaluate(SUMS, **options)
        second = await evaluate(SUMS, **options)
    assert (scores(first), first.modes["direct"].failed) == ([1, 0, 0], 1)
    assert first.modes["direct"].stops == {"finished": 2, "error": 1}
    assert "HTTP 500" in first.results[1].error
    assert (scores(second), second.reused, len(server.requests)) == ([1, 1, 0], 2, 4)


@pytest.mark.parametrize("target", [None, Team([Role("A")], on_error="continue")])
async def test_a_bad_key_stops_at_once_and_leaves_no_zeros_behind(target):
    with FakeServer(["2", Fault(401, {"error": "Incorrect API key"}), "4", "6"]) as server:
        options = {
            "modes": "direct",
            "target": target,
            "llm": server.llm(),
            "concurrency": 1,
            "journal": "j.db",
        }
        with pytest.raises(ModelError, match="Incorrect API key"):
            await evaluate(SUMS, **options)
        assert len(server.requests) == 2
        assert scores(await evaluate(SUMS, **options)) == [1, 1, 1]


async def test_a_model_that_is_missing_gone_or_never_answers_is_an_error_and_not_a_score():
    for target in (None, Role("A")):
        with pytest.raises(ConfigError, match="No model is set up"):
            await evaluate(SUMS, target=target)
    with FakeServer(lambda request: Fault(500)) as server:
        llm = server.llm(max_retries=0)
        with pytest.raises(ModelError, match=r"answered no call.*HTTP 500"):
            await evaluate(SUMS, modes="direct", llm=llm)
    with pytest.raises(ModelError, match=r"^scripted at .* cannot connect"):
        await evaluate(SUMS, modes="direct", llm=llm)


async def test_only_results_of_the_same_task_model_target_and_limits_are_reused():
    with FakeServer(add_up) as server:

        async def reused(data=SUMS[:1], **changes):
            options = {"modes": "direct", "llm": server.llm(), "target": Role("A"), "journal": "j.db"}
            return (await evaluate(data, **options | changes)).reused

        assert [await reused(), await reused(), await reused(SUMS), await reused(SUMS[:1] * 2)] == [
            0,
            1,
            1,
            1,
        ]
        for change in (
            {"data": [{"question": "1 + 1", "answer": 2}]},
            {"llm": server.llm("other")},
            {"llm": server.llm(temperature=0.5)},
            {"target": Role("A", goal="Be brief")},
            {"target": Role("A", llm=server.llm("own"))},
            {"tools": [look_up]},
            {"limits": Limits(max_steps=2)},
            {"modes": {"direct": ReAct(style="direct", prompt="Go")}},
            {"trial": 2},
        ):
            assert await reused(**change) == 0, change
        mended = await evaluate(
            [{"question": "1+1", "answer": 3}],
            modes="direct",
            llm=server.llm(),
            target=Role("A"),
            journal="j.db",
        )
    assert (mended.reused, scores(mended)) == (1, [0])


def test_a_tools_code_and_what_it_closes_over_are_part_of_a_target():
    def role(prices, double=False):
        def price(fruit: str) -> int:
            return prices[fruit]

        def twice(fruit: str) -> int:
            return prices[fruit] * 2

        return Role("A", tools=[tool(twice if double else price, name="price")])

    assert digest(role({"fig": 1})) == digest(role({"fig": 1}))
    assert len({digest(role({"fig": 1})), digest(role({"fig": 2})), digest(role({"fig": 1}, True))}) == 3


async def test_a_run_that_was_later_given_higher_limits_counts_as_it_first_ended():
    role, llm = Role("A", tools=[look_up]), ScriptedLLM(use_the_tool)
    options = {"target": role, "llm": llm, "limits": Limits(max_tool_calls=0), "journal": "j.db"}
    first = await evaluate(SUMS[:1], **options)
    run_id = first.results[0].run_id
    assert (await resume(role.clone(), run_id, journal="j.db", llm=llm, limits=Limits(max_tool_calls=5))).ok
    assert (await evaluate(SUMS[:1], **options)).results == first.results
    assert first.modes["react"].stops == {"max_tool_calls": 1}


async def test_an_item_that_waits_for_a_person_fails_until_it_is_answered():
    llm = ScriptedLLM(use_the_tool)
    options = {"modes": "react", "tools": [tool(look_up, approval=True)], "llm": llm, "journal": "j.db"}
    assert "waits for a person" in (await evaluate(SUMS[:1], **options)).results[0].error
    assert scores(await evaluate(SUMS[:1], on_question=lambda q: Approve(), **options)) == [1]
    assert len(llm.requests) == 2


async def test_a_users_scorer_gets_the_row_may_fail_and_is_not_asked_twice():
    async def judge(answer, expected, row):
        with open("judged", "a") as file:
            file.write(row["question"][0])
        return {2: True, 4: 0.5}[expected]

    options = {"modes": "direct", "scorer": judge, "llm": ScriptedLLM(add_up), "journal": "j.db"}
    report = await evaluate(SUMS, **options)
    assert (scores(report), report.results[2].error) == ([1, 0.5, 0], "The scorer failed: KeyError: 6")
    with report.results_file.open("ab") as file:
        file.write('{"version": 1, "id": "北'.encode()[:-1])
    assert (await evaluate(SUMS, **options)).results == report.results == read_results(report.results_file)
    assert sorted(Path("judged").read_text()) == ["1", "2", "3", "3"]
    with pytest.raises(ConfigError, match="record 1: the scorer <lambda> gave None"):
        await evaluate(SUMS[:1], **options | {"scorer": lambda answer, expected: None})


async def test_csv_output_stays_text_and_opens_with_chinese():
    replies = ['=HYPERLINK("x")', "-2+3", "@SUM(A1)", "北京;=1+1"]
    rows = [{"question": "+问", "answer": "北京"}] * 4
    report = await evaluate(rows, modes="direct", llm=ScriptedLLM(replies), concurrency=1)
    report.save("out/r.csv")
    assert Path("out/r.csv").read_bytes().startswith(b"\xef\xbb\xbfid,mode,score")
    with open("out/r.csv", encoding="utf-8-sig", newline="") as file:
        written = list(csv.DictReader(file))
    assert [row["answer"] for row in written] == ['\'=HYPERLINK("x")', "'-2+3", "'@SUM(A1)", "北京;'=1+1"]
    assert (written[0]["question"], written[0]["cost"]) == ("'+问", "")


async def test_a_key_in_an_answer_is_in_no_file(monkeypatch):
    monkeypatch.setenv("SHOP_API_KEY", key := "sk-made-up-0123456789")
    report = await evaluate(SUMS[:1], modes="direct", llm=ScriptedLLM(lambda r: key), journal="j.db")
    assert report.results[0].answer == "[key withheld]"
    assert key not in report.results_file.read_text()


async def test_results_are_still_written_as_version_1():
    sample = Path(__file__).with_name("results-v1.jsonl")
    (kept,) = read_results(sample)
    report = await evaluate(
        [{"question": "中国的首都？", "answer": "北京"}], modes="direct", llm=ScriptedLLM(["北京市"])
    )
    varying = {name: getattr(kept, name) for name in ("seconds", "run_id", "input_tokens", "output_tokens")}
    assert replace(report.results[0], **varying)._to_line() == sample.read_bytes()
