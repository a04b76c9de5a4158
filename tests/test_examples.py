"""Every example runs as a user would run it."""

import os
import runpy
import subprocess
import sys
from itertools import chain
from pathlib import Path

import pytest

from rolecall.runtime import runner
from rolecall.testing import FakeServer, ScriptedLLM, assert_resumable, call
from tests.slow import slow_after

EXAMPLES = Path(__file__).parents[1] / "examples"
SCRIPTS = sorted(EXAMPLES.glob("*.py"))
DESK = EXAMPLES / "support_desk.py"  # it takes its turns in other processes
# What the tools or the routing must produce, which the script does not hold.
SHOWS = {
    "code_team.py": "Stopped: max_rounds, after 4 model calls.",
    "custom_role.py": 'Writer: {"points":',
    "fruit_prices.py": "name='calculate', text='62",
    "population.py": "name='calculate', text='4676'",
    "population_four_ways.py": "SOP: 两市人口共 4676 万。 (0 model calls",
    "reflexion.py": "To mend: it names no cause",
    "review_loop.py": "Publish? Tides rise and fall twice",
    "supervisor.py": "4 copies of Checker worked.\nfigs: 12; plums: 0",
    "support_desk.py": "on card [card].\nDesk (scripted): [paused] May Billing call refund",
    "weather.py": "<- 77",
}


def output_of(path, **settings):
    env = os.environ | {"PYTHONUTF8": "1"} | settings
    done = subprocess.run(
        [sys.executable, path], input="", capture_output=True, encoding="utf-8", env=env, timeout=120
    )
    assert done.returncode == 0, done.stderr
    assert "Traceback" not in done.stderr
    return done.stdout + done.stderr


@pytest.mark.parametrize("path", slow_after(2, SCRIPTS), ids=lambda path: path.name)
def test_an_example_runs_with_no_key_and_says_if_its_model_is_scripted(path):
    shown = output_of(path)
    assert shown and SHOWS.get(path.name, "") in shown
    if "ScriptedLLM" in path.read_text(encoding="utf-8"):
        assert "scripted" in shown.lower()


@pytest.mark.slow
def test_an_example_uses_the_configured_model():
    with FakeServer([call("price", fruit="Banana"), "From the server."]) as server:
        shown = output_of(EXAMPLES / "fruit_prices.py", OPENAI_BASE_URL=server.url, OPENAI_MODEL="m")
    assert "text='6'" in shown and "From the server." in shown and "scripted" not in shown


@pytest.mark.slow
@pytest.mark.parametrize("path", [path for path in SCRIPTS if path != DESK], ids=lambda path: path.name)
def test_every_run_of_an_example_resumes_from_every_event(path, monkeypatch):
    checked = []

    async def start_and_check(target, task, options, **rest):
        unused = target.clone()
        targets = chain([target], iter(unused.clone, None))
        checked.append(await assert_resumable(lambda: next(targets), task, **options))
        if on_result := rest.get("on_result"):
            on_result(checked[-1])
        return checked[-1]

    monkeypatch.setattr(runner, "start", start_and_check)
    monkeypatch.syspath_prepend(EXAMPLES)
    monkeypatch.setattr(sys, "argv", [str(path)])
    runpy.run_path(str(path), run_name="__main__")
    assert checked and all(result.answer for result in checked)


@pytest.mark.anyio
async def test_the_shop_of_the_example_suite_resumes_from_every_event():
    shop = runpy.run_path(str(EXAMPLES / "testing" / "shop.py"))
    result = await assert_resumable(shop["make_team"], "One kettle.", llm=ScriptedLLM(lambda request: "SHIP"))
    assert result.answer == "SHIP"


@pytest.mark.anyio
async def test_the_support_desk_is_short_and_resumes_from_every_event():
    example = runpy.run_path(str(DESK))
    options = {"llm": ScriptedLLM(example["scripted"]), "hooks": [example["Redact"]("card")], "session": "s"}
    result = await assert_resumable(example["desk"], example["DEMO"][0], **options)
    assert result.answer == "I have refunded order 7." and "4111" not in repr(options["llm"].requests)
    assert len(DESK.read_text(encoding="utf-8").splitlines()) < 80


@pytest.mark.slow
def test_the_support_desk_goes_on_in_new_processes_and_stores_no_card():
    assert output_of(DESK).splitlines()[2:] == [
        "Desk (scripted): I have refunded order 7.",
        "Customer: When will I have it?",
        "Desk (scripted): Within 3 days.",
    ]
    assert b"[card]" in Path("desk.db").read_bytes() and b"4111 1111" not in Path("desk.db").read_bytes()
