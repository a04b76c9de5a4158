"""The format of `team.json`. The sample is never written again, and the models are scripted.

It holds a team whose Poet had drafted "粗稿" for the idea "a verse", and whose model then failed.
"""

import asyncio
import json
from pathlib import Path

import pytest

from rolecall import ConfigError
from rolecall.compat.metagpt.actions import Action
from rolecall.compat.metagpt.roles import Role
from rolecall.compat.metagpt.team import Team

SAMPLE = Path(__file__).with_name("samples") / "team_v1"


class Draft(Action):
    async def run(self, history):
        return await self._aask(f"Draft {history}")


class Polish(Action):
    async def run(self, history):
        return await self._aask(f"Polish {history}")


class Poet(Role):
    name: str = "Ann"
    profile: str = "poet"

    def __init__(self, **fields):
        super().__init__(**fields)
        self.set_actions([Draft, Polish])
        self._set_react_mode("by_order")


def sample_with(**version):
    stored = json.loads((SAMPLE / "team.json").read_text(encoding="utf-8"))
    del stored["rolecall_format"]
    Path("team.json").write_text(json.dumps(stored | version))
    return Path()


@pytest.mark.parametrize("has_version", [True, False])
def test_the_sample_goes_on_at_the_action_that_failed(llm, has_version):
    llm.script(["shiny"])
    team = Team.deserialize(SAMPLE if has_version else sample_with())
    assert (team.investment, team.env.context.kwargs.get("form")) == (3, "haiku")
    assert asyncio.run(team.run(n_round=1, idea=team.idea)).endswith("poet: shiny")
    assert llm.requests[0].messages[-1]["content"] == "Polish [poet: 粗稿, Human: a verse]"


def test_a_team_is_stored_with_its_version():
    Team().serialize(Path())
    assert json.loads(Path("team.json").read_text())["rolecall_format"] == 1


def test_a_newer_version_and_a_file_of_another_kind_are_refused():
    with pytest.raises(ConfigError, match=r"format version 2, .* Upgrade"):
        Team.deserialize(sample_with(rolecall_format=2))
    Path("team.json").write_text("[]")
    with pytest.raises(ConfigError, match="does not hold a team"):
        Team.deserialize(Path())
