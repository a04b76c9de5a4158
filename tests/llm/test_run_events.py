"""What a model client and a provider of one's own leave in a run. The replies here are scripted."""

import pytest

from rolecall import (
    LLM,
    ContextOverflow,
    Embeddings,
    Limits,
    LongTermMemory,
    ModelResponse,
    OpenAIChat,
    Role,
    ToolsRejected,
    replay,
    resume,
    run,
)
from rolecall.testing import FakeServer, Fault, ScriptedLLM
from tests.kit import add, doing
from tests.runtime.replay.cutting import JOURNAL, cut, stored

pytestmark = pytest.mark.anyio
KEY = "sk-a-key-that-must-not-be-stored-1234"


async def test_retries_adaptations_and_fallbacks_are_events_of_their_call():
    refusal = Fault(400, "Unsupported parameter: 'temperature'")
    with FakeServer([Fault(500, KEY), refusal, Fault(401), "Hello."]) as server:
        llm = OpenAIChat("a", base_url=server.url, api_key=KEY, backoff=0, temperature=1, fallback="b")
        result = await run(Role(), "Hi.", llm=llm, journal=JOURNAL)
    call, *attempts, end = [event for event in result.events if event.kind.startswith("model_")]
    assert [event.kind for event in attempts] == ["model_retry", "model_adapted", "model_fallback"]
    assert all(event.key.startswith(f"{call.key}/") and event.model == "a" for event in attempts)
    assert (attempts[0].retry, attempts[0].reason, end.content) == (1, "HTTP 500: ***", "Hello.")
    assert result.trace == [] and result.usage.model_calls == 1
    assert (await replay(Role(), result.run_id, journal=JOURNAL)).divergence is None


async def test_an_embedding_is_counted_recorded_and_not_paid_for_again():
    with FakeServer() as server:
        embeddings = Embeddings("text-embedding-3-small", base_url=server.url)

        async def job(role):
            return await embeddings.embed(["tides", "潮汐"])

        whole = await run(doing(job), "Go.", journal=JOURNAL)
        assert len(whole.output) == 2 and whole.usage.input_tokens > 0 and whole.usage.model_calls == 0
        again = await resume(doing(job), cut(whole.run_id, "embedding_result"), journal=JOURNAL)
        assert (again.output, len(server.requests)) == (whole.output, 1)
        unfinished = await resume(doing(job), cut(whole.run_id, "embedding_call"), journal=JOURNAL)
        assert (unfinished.output, len(server.requests)) == (whole.output, 2)
        assert (await run(doing(job), "Go.", limits=Limits(max_tokens=1))).stop == "budget"
        assert len(server.requests) == 2


async def test_long_term_memorys_embeddings_pass_the_gate():
    with FakeServer() as server:
        memory = LongTermMemory("memory.db", embeddings=Embeddings("e", base_url=server.url))
        result = await run(Role(long_term=memory), "Hi.", llm=ScriptedLLM(["Hello."]), journal=JOURNAL)
        assert sum(event.kind == "embedding_result" for event in result.events) == len(server.requests) == 1
        assert (await replay(Role(long_term=memory), result.run_id, journal=JOURNAL)).divergence is None
        assert len(server.requests) == 1


async def test_a_provider_of_ones_own_names_its_key_and_is_helped_past_its_limits():
    class Small(LLM):
        def secret_values(self):
            return [KEY]

        async def complete(self, request, on_text=None):
            if request.tools:
                raise ToolsRejected("No tools.")
            if len(str(request.messages)) > 3000:
                raise ContextOverflow("Too long.")
            return ModelResponse(f"Final Answer: My key is {KEY}")

    result = await run(Role(tools=[add]), "word " * 1000, llm=Small(), journal=JOURNAL)
    assert result.ok and KEY not in str(stored(result.run_id))
