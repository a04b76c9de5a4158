"""Properties of the executor over seeded random graphs, through the public API."""

import random
from collections import Counter

import anyio
import pytest

from rolecall import SOP, Repeat, Step, run, tool

pytestmark = pytest.mark.anyio


def random_needs(rng):
    names = [f"s{index}" for index in range(rng.randint(1, 14))]
    return {
        name: rng.sample(names[:index], min(index, rng.randint(0, 3))) for index, name in enumerate(names)
    }


def ancestors(needs, name):
    return {name}.union(*(ancestors(needs, other) for other in needs[name]))


async def run_graph(needs, *, order, skipped=(), loop=None, limit=16):
    log, rng = [], random.Random(order)

    @tool
    async def work(name: str, inputs: list) -> str:
        log.append(("start", name))
        for _ in range(rng.randint(0, 12)):
            await anyio.lowlevel.checkpoint()
        log.append(("end", name))
        return f"{name}{hash(tuple(inputs)) % 9973}"

    steps = [
        Step(
            id=name,
            tool=work,
            args={"name": name, "inputs": [f"${{{other}}}" for other in needed]},
            when="false" if name in skipped else None,
            repeat=Repeat(back_to=loop[0], max=3) if loop and name == loop[1] else None,
        )
        for name, needed in needs.items()
    ]
    rng.shuffle(steps)
    sop = SOP(steps=steps, result={name: f"${{{name}}}" for name in needs}, max_concurrency=limit)
    result = await run(sop, "")
    assert result.ok
    return result.output, log


@pytest.mark.parametrize("seed", range(20))
async def test_no_step_starts_before_its_inputs_or_twice_and_the_order_changes_nothing(seed):
    rng = random.Random(seed)
    needs = random_needs(rng)
    skipped, limit = {name for name in needs if rng.random() < 0.15}, rng.choice([1, 2, 16])
    outputs = []
    for order in range(3):
        output, log = await run_graph(needs, order=order, skipped=skipped, limit=limit)
        outputs.append(output)
        ran = {name for _, name in log}
        assert max(Counter(log).values(), default=1) == 1
        for name, needed in needs.items():
            assert (name in ran) == (name not in skipped and (not needed or bool(ran.intersection(needed))))
            for other in ran.intersection(needed) if name in ran else ():
                assert log.index(("end", other)) < log.index(("start", name))
        running = [sum(1 if kind == "start" else -1 for kind, _ in log[:end]) for end in range(len(log))]
        assert max(running, default=0) <= limit
    assert outputs[0] == outputs[1] == outputs[2]


@pytest.mark.parametrize("seed", range(15))
async def test_a_loop_runs_its_body_once_a_pass_and_the_rest_once_after_it(seed):
    rng = random.Random(seed)
    needs = random_needs(rng)
    last = rng.choice(list(needs))
    first = rng.choice(sorted(ancestors(needs, last)))
    body = {name for name in ancestors(needs, last) if first in ancestors(needs, name)}
    _, log = await run_graph(needs, order=seed, loop=(first, last))
    assert Counter(name for kind, name in log if kind == "start") == {n: 3 if n in body else 1 for n in needs}
    loop_ended = len(log) - 1 - log[::-1].index(("end", last))
    for name in needs.keys() - body:
        if body & ancestors(needs, name):
            assert log.index(("start", name)) > loop_ended


async def test_a_step_starts_when_its_own_inputs_exist_without_waiting_for_others():
    followed = anyio.Event()

    async def slow() -> str:
        await followed.wait()
        return "slow"

    async def quick() -> str:
        return "quick"

    async def follow() -> str:
        followed.set()
        return "followed"

    steps = [Step(id="a", tool=slow), Step(id="b", tool=quick), Step(id="c", tool=follow, needs="b")]
    with anyio.fail_after(10):
        assert (await run(SOP(steps=steps), "")).answer == "followed"


@pytest.mark.slow
async def test_a_long_chain_needs_no_recursion_and_counts_as_no_steps_or_rounds():
    async def add_one(n: int) -> int:
        return n + 1

    add = tool(add_one)
    steps = [Step(id=f"s{i}", tool=add, args={"n": f"${{s{i - 1}}}" if i else 0}) for i in range(1200)]
    result = await run(SOP(steps=steps), "")
    assert (result.output, result.ok) == (1200, True)
