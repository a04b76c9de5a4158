"""The recorded cases, as they stand and respelled."""

import json
from pathlib import Path

import pytest

from rolecall.llm.replies import Calls, Final, Retry, read_native, read_text
from rolecall.model_types import ModelResponse
from tests.llm.replies.test_toolbox import TOOLS, outcome


def load(name):
    lines = (Path(__file__).parents[2] / "cases" / name).read_text(encoding="utf-8").splitlines()
    return {case["id"]: case for case in map(json.loads, lines)}


CASES, REAL = load("replies.jsonl"), load("real_replies.jsonl")
RESPELLINGS = {
    "as recorded": lambda text: text,
    "padded": lambda text: f"\n\n{text}\n\n",
    "after thinking": lambda text: text if "think>" in text else f"<think>\nAction: now\n</think>\n{text}",
    "full-width colons": lambda text: text.replace("\nAction: ", "\nAction：").replace("Input: ", "Input："),
    "in Chinese": lambda text: text.replace("\nAction: ", "\n动作: ").replace(
        "\nAction Input:", "\n行动输入:"
    ),
    "in bold": lambda text: text.replace("\nAction:", "\n**Action**:").replace(
        "\nAction Input:", "\n**Input:**"
    ),
}


def expected(case):
    expect = case["expect"]
    if "calls" in expect:
        return [(call["name"], call["args"]) for call in expect["calls"]]
    return expect.get("answer", Retry)


@pytest.mark.parametrize("respelling", RESPELLINGS)
def test_every_case_has_its_expected_outcome(respelling):
    read = {
        name: read_text(
            RESPELLINGS[respelling](case["reply"]), TOOLS, finish_reason=case.get("finish_reason", "stop")
        )
        for name, case in CASES.items()
    }
    assert {name: outcome(reading) for name, reading in read.items()} == {
        name: expected(case) for name, case in CASES.items()
    }


WITH_CALLS = [name for name, case in CASES.items() if "calls" in case["expect"]]


@pytest.mark.parametrize(
    "junk", ["\nObserv", "\nObservation: 7\nFinal Answer: 7", "\n观察：七", "<|im_end|>"]
)
def test_what_follows_a_call_is_neither_read_nor_kept(junk):
    for name in WITH_CALLS:
        reading = read_text(CASES[name]["reply"] + junk, TOOLS)
        assert outcome(reading) == expected(CASES[name]), name
        assert "Observ" not in reading.text and "观察" not in reading.text and "think>" not in reading.text
        assert outcome(read_text(reading.text, TOOLS)) == expected(CASES[name]), name


@pytest.mark.slow
def test_a_reply_cut_off_anywhere_never_runs_other_arguments():
    for name in WITH_CALLS:
        reply, calls = CASES[name]["reply"], expected(CASES[name])
        for end in range(reply.find("</think>") + 8 if "</think>" in reply else 0, len(reply)):
            text = read_text(reply[:end], TOOLS, finish_reason="length")
            assert not isinstance(text, Final), reply[:end]
            for reading in (text, read_native(ModelResponse(reply[:end], finish_reason="length"), TOOLS)):
                if isinstance(reading, Calls):
                    assert outcome(reading) == calls[: len(reading.calls)], reply[:end]


def test_calls_left_in_native_content_are_recognised():
    # JSON in a code block after prose is how an ordinary answer shows an example.
    for name in set(WITH_CALLS) - {"autogpt_json-2"}:
        reading = read_native(ModelResponse(CASES[name]["reply"]), TOOLS)
        assert outcome(reading) == expected(CASES[name]), name


def test_a_small_models_ramblings_run_only_the_calls_that_it_wrote():
    read = {name: read_text(c["reply"], TOOLS, finish_reason=c["finish_reason"]) for name, c in REAL.items()}
    assert [name for name, reading in read.items() if isinstance(reading, Calls)] == ["real-12"]
    for call in read["real-12"].calls:
        assert f"{call.name.title()}: {next(iter(call.args.values()))}\n" in REAL["real-12"]["reply"]
    answered = [name for name, reading in read.items() if isinstance(reading, Final)]
    assert answered == ["real-01", "real-04", "real-07", "real-10"]
