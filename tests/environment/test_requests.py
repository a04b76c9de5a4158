"""Who wakes on an answer in a collaborating team. The models are scripted."""

import pytest

from rolecall import Role, Team, run
from rolecall.testing import ScriptedLLM, assert_resumable, call
from tests.slow import slow_after

pytestmark = pytest.mark.anyio
WAIT, FINISH = call("stay_silent"), call("finish", answer="Done.")


def send(to, text):
    return call("send_message", to=to, text=text)


def office():
    return Team(
        [Role(name="Lead"), Role(name="Coder", watch=[]), Role(name="DBA", watch=[])], collaborate=True
    )


def last_read_by(llm, role):
    return [request for request in llm.requests if request.role == role][-1].messages[-1]["content"]


@pytest.mark.slow
async def test_a_request_is_answered_after_its_addressee_has_asked_another():
    coder = [send("DBA", "The schema, please."), WAIT, "The code."]
    llm = ScriptedLLM(
        {"Lead": [send("Coder", "Write it."), WAIT, FINISH], "Coder": coder, "DBA": ["Two tables."]}
    )
    assert (await assert_resumable(office, "Go.", llm=llm)).answer == "Done."
    assert last_read_by(llm, "Lead") == "Coder: The code."


async def test_a_word_in_between_does_not_close_the_request():
    lead = [send("Coder", "Write it."), WAIT]

    def leads(request):
        return lead.pop(0) if lead else FINISH if "The code." in request.messages[-1]["content"] else WAIT

    coder = [send("DBA", "The schema, please."), "I have asked DBA.", "The code."]
    llm = ScriptedLLM({"Lead": leads, "Coder": coder, "DBA": ["Two tables."]})
    assert (await run(office(), "Go.", llm=llm)).answer == "Done."


@pytest.mark.slow
@pytest.mark.parametrize("question", slow_after(1, ["Which language? I need to know.", "用什么语言？请告知"]))
@pytest.mark.parametrize("answer", slow_after(1, [["Python."], [send("Coder", "Python."), WAIT]]))
async def test_a_question_back_is_answered_and_then_the_request_is(question, answer):
    lead = [send("Coder", "Write it."), WAIT, *answer, "Here is the code."]
    llm = ScriptedLLM({"Lead": lead, "Coder": [send("Lead", question), WAIT, "The code."]})
    assert (await assert_resumable(office, "Go.", llm=llm)).answer == "Here is the code."
    assert (last_read_by(llm, "Coder"), last_read_by(llm, "Lead")) == ("Lead: Python.", "Coder: The code.")


async def test_an_answer_by_message_needs_no_answer():
    lead = [send("Coder", "Write it."), WAIT, "Here it is."]
    llm = ScriptedLLM({"Lead": lead, "Coder": [send("Lead", "See https://x.example/?id=7"), WAIT]})
    assert (await run(office(), "Go.", llm=llm)).answer == "Here it is."
