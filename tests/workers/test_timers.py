"""Sleeping runs under real worker processes, Postgres and Temporal."""

from collections import Counter

import anyio
import pytest

from rolecall.journal.connect import open_store
from rolecall.workers import Client
from tests.workers.shop import traced

pytestmark = [pytest.mark.anyio, pytest.mark.slow]
RUNS, LENGTH = 200, 75  # seconds; long enough for all to fall asleep on a busy machine


@pytest.fixture
def anyio_backend():
    return "asyncio"


async def test_200_sleeping_runs_each_wake_once_through_a_restart_of_every_worker(
    site, processes, monkeypatch
):
    monkeypatch.setattr("rolecall.workers.runs._CHECK_EVERY", 1000)  # so that only Temporal wakes them
    old = [processes.worker("shop.py:sleeper") for _ in range(2)]
    async with Client(**site, takeover=10) as client:
        ids = [await client.submit("sleeper", f"{LENGTH}s") for _ in range(RUNS)]
        with anyio.fail_after(LENGTH):
            due = {run_id: (await client.result(run_id, paused=True)).due for run_id in ids}
        old[0].kill(), old[1].terminate()
        assert [worker.wait(60) for worker in old] == [-9, 0] and not traced()
        with open_store(site["journal"]) as store:
            assert {info.status for info in store.runs()} == {"paused"}
        for _ in range(2):
            processes.worker("shop.py:sleeper")
        with anyio.fail_after(LENGTH + 180):
            assert {(await client.result(run_id)).answer for run_id in ids} == {"awake"}
    assert Counter(entry["run"] for entry in traced("woke")) == Counter(ids)
    late = [entry["time"] - due[entry["run"]].timestamp() for entry in traced("woke")]
    print(f"They woke {min(late):.1f} to {max(late):.1f} s after their time.")
    assert min(late) >= 0
