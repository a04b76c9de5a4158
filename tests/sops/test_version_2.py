"""An SOP file of version 2 must mean the same in every later release."""

from pathlib import Path

import pytest

from rolecall import SOP, resume, run
from rolecall.testing import time_travel

pytestmark = pytest.mark.anyio
SAMPLE = Path(__file__).with_name("samples") / "v2.yaml"


async def book(file, paid):
    with time_travel() as clock:
        asleep = await run(SOP.load(file), "ann", journal="runs.db")
        assert [wait.signal for wait in asleep.waits] == [None]
        clock.advance(days=2)
        return await resume(SOP.load(file), asleep.run_id, journal="runs.db", signals={"paid-ann": paid})


@pytest.mark.parametrize("saved_again", [False, True])
async def test_the_sample_sleeps_waits_and_goes_past_an_error(saved_again):
    SOP.load(SAMPLE).save("again.yaml")
    result = await book("again.yaml" if saved_again else SAMPLE, paid=120)
    assert result.output == {"paid": 120, "tax_failed": True, "price": "121"}


@pytest.mark.parametrize(("paid", "stop"), [(100, "cancelled"), (150, "max_rounds")], ids=["fail", "on_max"])
async def test_the_sample_undoes_its_booking_when_it_fails(paid, stop):
    result = await book(SAMPLE, paid)
    assert (result.stop, result.undone) == (stop, ["room"])
