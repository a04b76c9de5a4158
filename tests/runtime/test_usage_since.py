"""`RunResult.usage_since`. The models are scripted."""

import pytest

from rolecall import ConfigError, Role, run
from rolecall.testing import ScriptedLLM

pytestmark = pytest.mark.anyio


@pytest.mark.parametrize("seq", [-1, None, "3", 1.5])
async def test_what_is_no_seq_is_refused(seq):
    result = await run(Role(), "Go.", llm=ScriptedLLM(["Done."]))
    with pytest.raises(ConfigError, match=f"0 or more, not {seq!r}"):
        result.usage_since(seq)


async def test_a_run_that_joined_another_counts_by_seq_too():
    stages = []

    class Lead(Role):
        async def _act(self):
            stages.extend([await run(Role(name=name), "Go.") for name in "AB"])
            return "Done."

    await run(Lead(), "Go.", llm=ScriptedLLM(["a", "b"]))
    second = stages[1]
    assert second.usage_since(second.events[0].seq).model_calls == 1
    assert second.usage_since(second.events[-1].seq + 1).model_calls == 0
