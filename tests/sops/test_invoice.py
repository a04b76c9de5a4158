"""The example invoice workflow, from Python and from the command line."""

import json
from pathlib import Path

import pytest

from rolecall import SOP, Approve, ConfigError, Refuse, Runner, replay, resume, run
from rolecall.cli import main
from rolecall.testing import assert_resumable

ORDER = '{"customer": "Acme", "amount": 1200}'


def invoice():
    return SOP.load("invoice.yaml")


async def go_on(result, **news):
    return await resume(invoice(), result.run_id, journal="runs.db", **news)


@pytest.mark.anyio
async def test_it_escalates_is_paid_and_ships_within_thirty_days(invoice_files, clock):
    start, result = clock.now(), await run(invoice(), ORDER, journal="runs.db")
    clock.advance(days=1)
    result = await go_on(result)
    assert (result.due - start).total_seconds() == pytest.approx(2 * 86400, abs=60)
    clock.advance_to(result.due)
    with pytest.raises(ConfigError, match="comes too late"):
        await go_on(result, answers={result.pending[0].id: Approve()})
    result = await go_on(result)
    assert "Nobody has answered" in result.pending[0].text and result.due is None
    result = await go_on(result, answers={result.pending[0].id: Approve()})
    clock.advance(days=25)
    with pytest.raises(ConfigError, match=r"amount Input should be a valid number.*still waits"):
        await go_on(result, signals={"paid": {"amount": "soon"}})
    result = await go_on(result, signals={"paid": {"amount": "1200"}})
    assert [wait.signal for wait in result.waits] == [None]
    clock.advance_to(result.due)
    result = await go_on(result)
    assert (result.answer, (clock.now() - start).days) == ("Shipped Acme-1200, with 1200 paid.", 30)
    assert invoice_files() == ["Booked", "Sent", "Shipped"]
    assert not (await replay(invoice(), result.run_id, journal="runs.db")).divergence


@pytest.mark.anyio
@pytest.mark.parametrize(
    ("answers", "signals", "stop", "entries"),
    [
        ([None, True], {"paid": {"amount": 1200}}, "finished", ["Booked", "Sent", "Shipped"]),
        pytest.param([True], {}, "timeout", ["Booked", "Sent", "Voided"], marks=pytest.mark.slow),
        pytest.param([Refuse("No.")], {}, "cancelled", ["Booked", "Voided"], marks=pytest.mark.slow),
        pytest.param([None, False], {}, "cancelled", ["Booked", "Voided"], marks=pytest.mark.slow),
    ],
)
async def test_it_resumes_from_every_event(invoice_files, answers, signals, stop, entries):
    given = iter(answers)
    result = await assert_resumable(invoice, ORDER, signals=signals, on_question=lambda _: next(given))
    assert (result.stop, invoice_files()) == (stop, entries)
    assert result.undone == ["book"] * ("Voided" in entries)


@pytest.mark.anyio
async def test_a_runner_wakes_it_for_each_deadline_also_after_a_restart(invoice_files, clock):
    async with Runner({"invoice": invoice}, journal="runs.db") as runner:
        result = await runner.result(await runner.submit("invoice", ORDER), paused=True)
        clock.advance(days=2)
        result = await runner.result(result.run_id, paused=True)
        await runner.answer(result.run_id, result.pending[0].id, Approve())
        await runner.result(result.run_id, paused=True)
    clock.advance(days=31)
    async with Runner({"invoice": invoice}, journal="runs.db") as runner:
        result = await runner.result(result.run_id)
    assert (result.stop, result.undone, invoice_files()) == (
        "timeout",
        ["book"],
        ["Booked", "Sent", "Voided"],
    )


def test_the_commands_carry_it_through(invoice_files, clock, capsys):
    def rolecall(*words, code=0):
        assert main([*words, "--journal", "runs.db"]) == code
        return "".join(capsys.readouterr())

    def pending():
        return json.loads(rolecall("show", "last", "--json"))["pending"][0]["id"]

    assert "resume --due" in rolecall("run", "invoice.yaml", ORDER, code=1)
    assert rolecall("resume", "--due") == "" and "an answer until 2" in rolecall("runs")
    late = pending()
    clock.advance(days=2)
    assert "comes too late" in rolecall("resume", "last", "--approve", late, code=2)
    assert ": paused" in rolecall("resume", "--due") and rolecall("resume", "--due") == ""
    assert 'waits for the signal "paid" until' in rolecall("resume", "last", "--approve", pending(), code=1)
    assert "signal paid until 2" in rolecall("runs")
    assert "does not fit" in rolecall("signal", "last", "paid", "soon", code=2)
    assert "sleeps until" in rolecall("signal", "last", "paid", '{"amount": 1200}', "--id", "bank-1")
    assert "has this signal already" in rolecall(
        "signal", "last", "paid", '{"amount": 1200}', "--id", "bank-1"
    )
    clock.advance(days=3)
    assert ": finished" in rolecall("resume", "--due")
    assert invoice_files() == ["Booked", "Sent", "Shipped"]
    assert "comes too late" in rolecall("signal", "last", "paid", code=2)


def test_cron_goes_past_a_run_that_cannot_go_on(invoice_files, clock, capsys):
    Path("other.yaml").write_text("steps: [{id: nap, sleep: 1h}]")
    for flow in ("other.yaml", "invoice.yaml"):
        main(["run", flow, ORDER, "-q"])
    Path("other.yaml").unlink()
    clock.advance(days=3)
    capsys.readouterr()
    assert main(["resume", "--due", "-q"]) == 1
    out, err = capsys.readouterr()
    assert out.count(": paused") == 1 and "cannot go on" in err
    assert main(["resume", "--due", "-q", "--stored-definition"]) == 0
    assert ": finished" in capsys.readouterr().out


def test_it_is_checked_drawn_and_saved(invoice_files, capsys):
    assert main(["check", "invoice.yaml"]) == 0 and "no faults" in capsys.readouterr().out
    drawing = invoice().to_mermaid()
    assert all(
        words in drawing for words in ("wait for paid<br/>for at most 30 d", "sleep 3 d", "undo: void")
    )
    invoice().save("saved.yaml")
    assert Path("saved.yaml").read_text().startswith("version: 2")
    assert SOP.load("saved.yaml").steps == invoice().steps
