import random
from itertools import count
from pathlib import Path

import pytest

from rolecall import Environment, Limits, Role, Team, run, run_sync
from rolecall.testing import ScriptedLLM, call
from tests.kit import doing
from tests.slow import slow_after
from tests.test_scaling import calls_made

UNLIMITED = Limits(max_steps=None, max_rounds=None)


def noise(seed, size=1024):
    return random.Random(seed).randbytes(size // 2).hex()


def size_of(target, llm, name):
    assert run_sync(target, "Go.", llm=llm, limits=UNLIMITED, journal=f"{name}.db").ok
    return sum(path.stat().st_size for path in Path().glob(f"{name}.db*"))


def react(steps):
    async def read(page: int) -> str:
        return noise(page)

    return size_of(
        Role(tools=[read]), ScriptedLLM([*(call("read", page=n) for n in range(steps)), "done"]), steps
    )


@pytest.mark.slow
def test_the_file_grows_in_step_with_the_run():
    short, long = react(200), react(2000)
    assert short < 1_000_000
    assert long <= 11 * short


class Paster(Role):
    turns: int = 0

    async def _act(self):
        self.turns -= 1
        if self.turns > 0:
            return await self.llm.aask(f"Turn {self.turns}. So far:\n{self.rc.history}\nGo on.")


class Collector(Role):
    turns: int = 0

    async def _act(self):
        self.turns -= 1
        self.rc.env.items.append({"text": noise(self.turns)})
        self.rc.env.text += noise(-self.turns, 200)
        return str(self.turns) if self.turns > 0 else None


@pytest.mark.slow
@pytest.mark.parametrize("kind", slow_after(1, [Collector, Paster]))
def test_pasted_history_and_growing_state_are_not_stored_again_each_turn(kind):
    def size(turns):
        team = Team(
            [kind(name="A", watch=["UserRequirement", "A"], turns=turns)], env=Environment(items=[], text="")
        )
        numbers = count()
        return size_of(team, ScriptedLLM(lambda _: noise(next(numbers))), turns)

    assert size(160) <= 4.4 * size(40)


@pytest.mark.anyio
async def test_asking_whether_code_has_changed_costs_no_more_late_in_a_run():
    def asking(times):
        async def act(role):
            assert all(role.rc.run.changed("new-check") for _ in range(times))

        return run(doing(act), "Go.", journal="runs.db")

    await asking(1)
    assert await calls_made(asking(400)) <= 10 * await calls_made(asking(40))
