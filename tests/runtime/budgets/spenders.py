"""Scripted models for the tests of shared budgets. Run as a program, it is a process that spends one."""

import sys

import anyio
import anyio.lowlevel

from rolecall import LLM, Budget, ModelResponse, Role, run


class Scripted(LLM):
    """A scripted model that reads 10 tokens and wants to write `wants`, at a dollar a thousand."""

    def __init__(self, wants=90, max_tokens=None, before_reply=anyio.lowlevel.checkpoint):
        self.wants, self.max_tokens, self.before_reply = wants, max_tokens, before_reply
        self.caps, self.busy, self.most_busy = [], 0, 0

    def price(self, input_tokens, output_tokens):
        return (input_tokens + output_tokens) / 1000

    async def complete(self, request, on_text=None):
        self.caps.append(request.max_tokens)
        self.busy += 1
        self.most_busy = max(self.most_busy, self.busy)
        try:
            await self.before_reply()
        finally:
            self.busy -= 1
        tokens = min(self.wants, request.max_tokens or self.wants)
        reason = "stop" if tokens == self.wants else "length"
        return ModelResponse("said", finish_reason=reason, input_tokens=10, output_tokens=tokens)


class Stalled(Scripted):
    """A scripted model whose calls last until `go` is set."""

    def __init__(self, **options):
        super().__init__(before_reply=self._stall, **options)
        self.called, self.go = anyio.Event(), anyio.Event()

    async def _stall(self):
        self.called.set()
        await self.go.wait()


def ask(budget, llm=None, **options):
    """The task is long enough for its estimate to cover the 10 tokens that the model reads."""
    return run(Role(), "Say something to me, please.", llm=llm or Scripted(), budget=budget, **options)


async def at_once(*runs):
    results = [None] * len(runs)

    async def keep(index):
        results[index] = await runs[index]

    async with anyio.create_task_group() as tasks:
        for index in range(len(runs)):
            tasks.start_soon(keep, index)
    return results


async def spend_all(make_budget):
    """Run four at a time until the budget is used up. Returns the tokens that the runs used."""
    used = 0
    while True:
        results = await at_once(*(ask(make_budget(), Scripted(max_tokens=90)) for _ in range(4)))
        used += sum(result.usage.tokens for result in results)
        if any(result.stop == "budget" for result in results):
            return used


async def main(job, store, max_tokens):
    def budget():
        return Budget(max_tokens=int(max_tokens), store=store, name="acme")

    async def hang():
        print("calling", flush=True)
        await anyio.sleep_forever()

    if job == "hang":
        await ask(budget(), Scripted(max_tokens=500, before_reply=hang))
    else:
        print("ready", flush=True)
        sys.stdin.readline()
        print(await spend_all(budget))


if __name__ == "__main__":
    anyio.run(main, *sys.argv[1:])
