"""Compares a run that pauses at every question with one that is answered at once."""

from rolecall import resume, run, tool
from tests.runtime.replay.cutting import JOURNAL


@tool(approval=True)
def confirm() -> str:
    """Wait for a person."""
    return "Confirmed."


def approvals(result):
    assert result.pending
    return {question.id: True for question in result.pending}


async def approved(target, paused, **options):
    return await resume(target, paused.run_id, journal=JOURNAL, answers=approvals(paused), **options)


async def with_and_without_pauses(build, model, facts):
    """Returns `facts(target, result)`, which must be the same both ways."""
    target = build()
    expected = facts(target, await run(target, "Go.", llm=model(), on_question=lambda _: True))
    llm = model()
    result = await run(build(), "Go.", llm=llm, journal=JOURNAL)
    assert result.pending
    while result.pending:
        result = await approved(target := build(), result, llm=llm)
    assert facts(target, result) == expected
    return expected
