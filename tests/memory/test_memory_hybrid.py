import os
import random
import subprocess
import time
from contextlib import suppress

import httpx2
import pytest

from rolecall import LongTermMemory
from rolecall.errors import ModelError
from rolecall.llm.embeddings import Embeddings
from rolecall.testing import FakeServer

pytestmark = pytest.mark.anyio
TOPICS = [("dog", "puppy", "pet"), ("tea", "drink"), ("paris", "city")]


class Topics:
    """Scripted vectors: a dimension for each topic."""

    def __init__(self, model="topics", topics=TOPICS):
        self.model, self.topics, self.is_down = model, topics, False

    async def embed(self, texts):
        if self.is_down or any("poison" in text for text in texts):
            raise ModelError("The server refused.")
        return [
            [float(any(word in text.lower() for word in topic)) for topic in self.topics] for text in texts
        ]


async def texts(memory, query, k=5):
    return [found.text for found in await memory.recall(query, k)]


async def test_recall_goes_by_meaning_and_by_words_within_the_namespace(place):
    memory = LongTermMemory(place, embeddings=Topics())
    await memory.remember_many(["Rex is a puppy", "I like tea", "Order 8841 is late"])
    await memory.within("other").remember("My dog is Bo")
    assert await texts(memory, "my pet") == ["Rex is a puppy"]
    assert set(await texts(memory, "a drink with 8841")) == {"I like tea", "Order 8841 is late"}


async def test_what_another_process_adds_and_forgets_is_seen(place):
    ours, theirs = (LongTermMemory(place, embeddings=Topics()) for _ in range(2))
    rex = await ours.remember("Rex is a puppy")
    assert await texts(ours, "pet") == ["Rex is a puppy"]
    await theirs.forget(rex)
    await theirs.remember("Bo is a dog")
    assert await texts(ours, "pet") == ["Bo is a dog"]


@pytest.mark.parametrize("before", [None, Topics("old", TOPICS[::-1]), Topics(topics=[("x",), *TOPICS])])
async def test_memories_from_no_model_or_another_are_embedded_when_needed(place, before):
    await LongTermMemory(place, embeddings=before).remember_many(["Rex is a puppy", "I live in Paris"])
    assert await texts(LongTermMemory(place, embeddings=Topics()), "pet") == ["Rex is a puppy"]


async def test_embed_missing_catches_up_on_a_large_store(place):
    await LongTermMemory(place).remember_many(["Rex is a puppy", *(f"tea {n}" for n in range(300))])
    memory = LongTermMemory(place, embeddings=Topics())
    assert (await memory.embed_missing(), await memory.embed_missing()) == (301, 0)
    assert await texts(memory, "pet") == ["Rex is a puppy"]


async def test_among_many_vectors_a_near_one_is_found_also_after_changes(place, monkeypatch):
    monkeypatch.setattr("rolecall.memory.index._CANDIDATES", 2)

    class Noisy:
        """Scripted vectors: "n7" is near "q7"."""

        model = "noisy"

        async def embed(self, texts):
            sources = [(random.Random(text[1:]), random.Random(text)) for text in texts]
            return [[base.gauss() + noise.gauss() / 2 for _ in range(61)] for base, noise in sources]

    memory = LongTermMemory(place, embeddings=Noisy())
    ids = await memory.remember_many(f"n{n}" for n in range(200))
    await memory.forget(ids[100])
    for n in (0, 99, 101, 199):
        assert await texts(memory, f"q{n}", 1) == [f"n{n}"]
    await memory.forget(ids[99])
    await memory.remember("n200")
    assert await texts(memory, "q200", 1) == ["n200"]
    assert "n99" not in await texts(memory, "q99")


async def test_nothing_is_lost_while_the_embedding_server_is_down(place):
    server = Topics()
    memory = LongTermMemory(place, embeddings=server)
    server.is_down = True
    with pytest.warns(RuntimeWarning, match="without its vector"):
        await memory.remember("Rex is a puppy")
    with pytest.warns(RuntimeWarning, match="by words alone"):
        assert await texts(memory, "Rex") == ["Rex is a puppy"]
    server.is_down = False
    assert await texts(memory, "pet") == ["Rex is a puppy"]


async def test_a_text_that_the_server_refuses_holds_back_no_other(place):
    await LongTermMemory(place).remember_many(["Rex is a puppy", "poison"])
    memory = LongTermMemory(place, embeddings=Topics())
    with pytest.warns(RuntimeWarning, match="Memory 2 has no vector"):
        for _ in range(2):
            await memory.recall("pet")
    assert await texts(memory, "pet") == ["Rex is a puppy"]


async def test_vectors_come_from_an_openai_compatible_server():
    with FakeServer() as server:
        memory = LongTermMemory("memory.db", embeddings=Embeddings("scripted", base_url=server.url))
        await memory.remember_many(["green tea", "black coffee"])
        await memory.remember("green tea")
        assert await texts(memory, "tea", 1) == ["green tea"]
    assert [request.body["input"] for request in server.requests] == [["green tea", "black coffee"], ["tea"]]


@pytest.fixture(scope="module")
def real_server(shared):
    command = [shared / "local-model/start.sh", "8093", "--embeddings", "--pooling", "mean"]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL, start_new_session=True) as server:
        try:
            while server.poll() is None:
                with suppress(httpx2.TransportError):
                    if httpx2.get("http://127.0.0.1:8093/health", trust_env=False).is_success:
                        break
                time.sleep(0.2)
            assert server.poll() is None, "The model server did not start."
            yield "http://127.0.0.1:8093/v1"
        finally:
            with suppress(ProcessLookupError):
                os.killpg(server.pid, 15)


@pytest.mark.slow
@pytest.mark.live
async def test_real_vectors_find_a_memory_that_shares_no_word_with_the_query(real_server):
    facts = ["My puppy barks at the postman", "The invoice is due on Friday", "I play violin in an orchestra"]
    memory = LongTermMemory("memory.db", embeddings=Embeddings("smollm2-360m", base_url=real_server))
    await memory.remember_many(facts)
    queries = [
        "Our dog growls whenever mail arrives",
        "That bill must be paid this week",
        "She performs cello music",
    ]
    for query, fact in zip(queries, facts, strict=True):
        assert await texts(LongTermMemory("memory.db"), query) == []
        assert await texts(memory, query, 1) == [fact]
