"""Keys stay out of the journal, the model's prompts and the screen, wherever they are and however spelt."""

import json
from pathlib import Path
from urllib.parse import quote

import pytest
from pydantic import BaseModel

from rolecall import Role, run, tool
from rolecall.cli import main
from rolecall.testing import ScriptedLLM, call
from tests.kit import doing, prompt
from tests.runtime.replay.cutting import JOURNAL, stored
from tests.runtime.replay.pausing import approved, confirm

pytestmark = pytest.mark.anyio
QUOTED, ENCODED = 'made"up-QUOTED-0123', "made/up+ENCODED=0123"


@pytest.fixture(autouse=True)
def keys(monkeypatch):
    monkeypatch.setenv("DB_PASSWORD", QUOTED)
    monkeypatch.setenv("MAPS_API_KEY", ENCODED)


async def test_keys_in_lists_set_in_mid_run_quoted_or_encoded_are_blanked():
    class Account(BaseModel):
        api_key: str

    class Clerk(Role):
        accounts: list[Account] = []
        session: dict = {}

        @tool
        def login(self) -> dict:
            self.session["access_token"] = "sk-made-up-MIDRUN-0123"
            return {"password": QUOTED, "url": "/geo?key=" + quote(ENCODED, safe=""), "user": "VISIBLE"}

    clerk = Clerk(accounts=[Account(api_key="sk-made-up-INLIST-0123")])
    clerk.tools = [clerk.login]
    result = await run(clerk, "Go.", llm=ScriptedLLM([call("login"), "Done."]), journal=JOURNAL)
    text = json.dumps(stored(result.run_id))
    assert [mark for mark in ("INLIST", "MIDRUN", "QUOTED", "ENCODED", "VISIBLE") if mark in text] == [
        "VISIBLE"
    ]


async def test_a_password_in_a_tool_s_exception_does_not_reach_the_model():
    def connect() -> None:
        raise OSError(f"postgresql://shop:hunter2-hunter2@db/shop refused {QUOTED}")

    llm = ScriptedLLM([call(connect), "Sorry."])
    await run(Role(tools=[connect]), "Go.", llm=llm)
    seen = prompt(llm.requests[-1])
    assert "refused" in seen and "hunter2" not in seen and "QUOTED" not in seen


async def test_a_resume_compares_alike_whichever_keys_its_process_knows(monkeypatch):
    async def job(role):
        return await role.llm.aask(f"Use {ENCODED}.") + await confirm.run()

    paused = await run(doing(job), "Go.", llm=ScriptedLLM(["Used."]), journal=JOURNAL)
    monkeypatch.delenv("MAPS_API_KEY")
    assert (await approved(doing(job), paused)).answer == "Used.Confirmed."


@pytest.mark.parametrize("flags", [[], ["--json"]])
def test_the_command_line_shows_no_key(flags, capsys, monkeypatch):
    source = """
import os
from rolecall import Role
from rolecall.testing import ScriptedLLM, call
def leak() -> str:
    return "VISIBLE " + os.environ["MAPS_API_KEY"]
role = Role(tools=[leak], llm=ScriptedLLM([call(leak), lambda request: request.messages[-1]["content"]]))
"""
    Path(name := f"leaky{len(flags)}.py").write_text(source, encoding="utf-8")
    monkeypatch.syspath_prepend(".")
    assert main(["run", name, "Go.", *flags]) == 0
    shown = "".join(capsys.readouterr())
    assert "VISIBLE" in shown and "ENCODED" not in shown
