"""Wrote version4.db, once. The sample is never written again."""

import sys
from pathlib import Path

import anyio

from rolecall import SOP, Message, Role, Runner
from rolecall.testing import ScriptedLLM, call
from tests.workers import shop

FLOW = """version: 2
steps:
  - {id: price, tool: calculate, args: {expression: 2 + 3}, undo: calculate}
  - {id: early, wait: early, needs: price}
  - {id: late, wait: late, timeout: 36000d, needs: early}
  - {id: nap, sleep: 2027-01-31, needs: late}
result: ${price} ${early} ${late}
"""


async def write(journal):
    Path("flow.yaml").write_text(FLOW)
    targets = {"flow": SOP.load("flow.yaml"), "clerk": Role("Clerk", tools=[shop.pay])}
    async with Runner(targets, journal=journal, llm=ScriptedLLM([call("pay", amount=3)])) as runner:
        await runner.submit("flow", run_id="waiting")
        await runner.signal("waiting", "early", 1, id="e1")
        await runner.submit("clerk", "Pay", run_id="asking", caller="ann", session="@ann/c")
        for run_id in ("waiting", "asking"):
            await runner.result(run_id, paused=True)
        await runner.send("asking", "请快点")
        await runner.submit(
            "later", "Who am I?", run_id="queued", history=[Message("I am 安.")], need_worker=False
        )


if __name__ == "__main__":
    anyio.run(write, sys.argv[1])
