"""Wrote features.db and features.jsonl, once, in an empty folder. They are never written again.

The models are scripted.
"""

import shutil
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import anyio

from rolecall import Budget, ModelError, ModelResponse, OpenAIChat, RunError, Runner, ToolCall, resume, run
from rolecall.testing import FakeServer, Fault, ScriptedLLM, call
from tests.runtime.replay.samples import features
from tests.runtime.replay.samples.features import JOURNAL


def shouting(down=""):
    """A model that repeats its last message in capitals, and fails on the text `down`."""

    def reply(request):
        if (text := request.messages[-1]["content"]) == down:
            raise ModelError("down")
        return text.upper()

    return ScriptedLLM(reply)


async def write_hosted():
    for run_id in ("hosted-failed", "hosted"):
        with suppress(RunError):
            await run(features.hosted([]), "abc", llm=shouting(down="b"), journal=JOURNAL, run_id=run_id)
    await resume(features.hosted([]), "hosted", llm=shouting(), journal=JOURNAL)


async def write_retried():
    reply = ModelResponse(tool_calls=[ToolCall("confirm", id="c1")], reasoning="I must ask first.")
    with FakeServer(
        [Fault(500), Fault(400, "Unsupported parameter: 'temperature'"), Fault(401), reply]
    ) as server:
        llm = OpenAIChat("a", base_url=server.url, backoff=0, temperature=1, fallback="b")
        await run(features.plain([]), "Go.", llm=llm, journal=JOURNAL, run_id="retried")


async def write_followed_up():
    async def reply(request):
        if len(llm.requests) > 1:
            return call("confirm")
        await runner.send("followed-up", "请快点")
        return call("double", number=2)

    llm = ScriptedLLM(reply)
    async with Runner({"plain": features.plain([])}, journal=JOURNAL, llm=llm) as runner:
        await runner.submit("plain", "Go.", run_id="followed-up")
        await runner.result("followed-up", paused=True)


async def write_impatient():
    async def slowly(request):
        await anyio.sleep(0.3)
        return "At last."

    options = {"llm": ScriptedLLM(slowly), "budget": Budget(max_tokens=100)}
    await run(features.impatient([]), "Go.", journal=JOURNAL, run_id="impatient", **options)


async def write():
    await write_impatient()
    await write_hosted()
    await write_retried()
    await write_followed_up()
    llm = ScriptedLLM([call("count", amount=3), call("confirm")])
    await run(features.hooked([]), "A secret.", llm=llm, journal=JOURNAL, run_id="hooked")
    with FakeServer() as server:
        await run(features.nested([], server.url), "Go.", llm=shouting(), journal=JOURNAL, run_id="nested")
    for build in (features.racing, features.timed, features.reviewed, features.keeper):
        await run(build([]), "Go.", llm=shouting(), journal=JOURNAL, run_id=build.__name__)

    llm = ScriptedLLM([call("double", number=2), call("confirm"), "四。"])
    await run(features.plain([]), "Go.", llm=llm, journal="export.db", on_question=lambda _: True)


if __name__ == "__main__":
    anyio.run(write)
    shutil.copy(JOURNAL, Path(__file__).with_name("features.db"))
    export = [sys.executable, "-m", "rolecall", "export", "last", "--journal", "export.db"]
    Path(__file__).with_name("features.jsonl").write_bytes(subprocess.check_output(export))
