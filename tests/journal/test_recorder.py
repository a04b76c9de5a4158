"""A process that was frozen while it recorded a call must find out whether it still owns the run."""

from types import SimpleNamespace

import pytest

from rolecall import RunTaken
from rolecall.journal import recorder
from rolecall.journal.codec import Codec
from rolecall.journal.connect import open_store
from tests.journal.stores import event

pytestmark = pytest.mark.anyio


class SlowWriter:
    """Each call takes ten seconds on its own clock. Just after call `loses_at`, the run is taken over."""

    def __init__(self, store, loses_at):
        self.store, self.loses_at, self.calls = store, loses_at, 0
        self.writer = store.create("run", {}, [])

    def append(self, events, summary=None):
        self.writer.append(events, summary)
        self.calls += 1
        if self.calls == self.loses_at:
            self.store.claim("run", force=True)

    def monotonic(self):
        return 10 * self.calls


async def record_an_event(monkeypatch, loses_at):
    with open_store("runs.db") as store:
        writer = SlowWriter(store, loses_at)
        monkeypatch.setattr(store, "remote", True)
        monkeypatch.setattr(recorder, "time", SimpleNamespace(monotonic=writer.monotonic))
        recording = recorder.Recorder(store, writer, Codec())
        recording.add(event(0))
        await recording.flush()
        return store.read("run")


@pytest.mark.parametrize("loses_at", [1, 2, 3], ids=["the write", "its check", "the next check"])
async def test_a_takeover_during_a_freeze_is_noticed_before_the_work_goes_on(monkeypatch, loses_at):
    with pytest.raises(RunTaken):
        await record_an_event(monkeypatch, loses_at)


async def test_a_database_that_is_always_slow_does_not_hold_the_run_for_ever(monkeypatch):
    assert len(await record_an_event(monkeypatch, loses_at=None)) == 1
