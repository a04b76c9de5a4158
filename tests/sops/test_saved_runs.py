"""A run of an SOP with Role objects goes on with that SOP's saved file. The models are scripted."""

import pytest

from rolecall import SOP, Environment, JournalError, Role, Step, replay, resume, run, tool
from rolecall.testing import ScriptedLLM, call

pytestmark = pytest.mark.anyio


class Counter(Role):
    count: int = 0

    def __init__(self, **fields):
        super().__init__(**fields)
        self.tools = [self.add_one]

    @tool
    def add_one(self) -> int:
        self.count += 1
        return self.count


def flow(role, *, nested=False):
    steps = [
        Step(id="a", role=role, prompt="Write."),
        Step(id="ok", approve="Good?", needs="a"),
        Step(id="b", role=role, prompt="Again.", needs="ok"),
    ]
    return SOP(steps=[Step(id="inner", sop=SOP(steps=steps))] if nested else steps)


async def start(sop, replies, **options):
    sop.save("saved.yaml")
    return await run(sop, "Go.", llm=ScriptedLLM(replies), journal="runs.db", run_id="r", **options)


@pytest.mark.parametrize("nested", [False, True])
async def test_a_finished_run_replays_and_resumes(nested):
    await start(flow(Role(name="员", goal="写"), nested=nested), ["一", "二"], on_question=lambda _: True)
    for go_on in (replay, resume):
        result = await go_on(SOP.load("saved.yaml"), "r", journal="runs.db")
        assert (result.ok, result.answer, result.divergence) == (True, "二", None)


async def test_a_paused_run_goes_on_and_the_role_remembers_its_earlier_step():
    paused, llm = await start(flow(Role(name="员")), ["一"]), ScriptedLLM(["二"])
    answers = {paused.pending[0].id: True}
    assert (await resume(SOP.load("saved.yaml"), "r", journal="runs.db", llm=llm, answers=answers)).ok
    assert [message["content"] for message in llm.requests[0].messages[-3:]] == ["Write.", "一", "Again."]


async def test_a_role_with_stored_state_must_be_given_as_an_object():
    paused = await start(flow(Counter(name="员")), [call("add_one"), "一"])
    options = {"journal": "runs.db", "llm": ScriptedLLM(["二"]), "answers": {paused.pending[0].id: True}}
    with pytest.raises(JournalError, match=r"state of 员, .* SOP\.load\(path, roles="):
        await resume(SOP.load("saved.yaml"), "r", **options)
    result = await resume(SOP.load("saved.yaml", roles=[role := Counter(name="员")]), "r", **options)
    assert (result.answer, role.count) == ("二", 1)


async def test_what_the_target_lacks_is_named():
    steps = [Step(id="a", prompt="Write.")]
    for run_id, keywords, problem in [
        ("env", {"env": Environment()}, r"has \(environment\), which this target lacks"),
        ("role", {"roles": [Role(name="员")]}, "has 员, and this target has no role"),
    ]:
        await run(
            SOP(steps=steps, **keywords), "Go.", llm=ScriptedLLM(["一"]), journal="runs.db", run_id=run_id
        )
        with pytest.raises(JournalError, match=problem):
            await replay(SOP(steps=steps), run_id, journal="runs.db")
