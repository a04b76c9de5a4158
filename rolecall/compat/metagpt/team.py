"""A Team: an environment, a budget and a number of rounds."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, Field

from rolecall import ConfigError
from rolecall.compat.metagpt import const
from rolecall.compat.metagpt.bridge.missing import NotOffered
from rolecall.compat.metagpt.bridge.models import warn_of_unknown
from rolecall.compat.metagpt.context import Context
from rolecall.compat.metagpt.environment import Environment
from rolecall.compat.metagpt.logs import logger
from rolecall.compat.metagpt.roles.role import Role
from rolecall.compat.metagpt.schema import Message
from rolecall.compat.metagpt.utils.common import NoMoneyException, read_json_file, write_json_file
from rolecall.compat.metagpt.utils.cost_manager import CostManager
from rolecall.compat.metagpt.utils.exceptions import serialize_decorator

__all__ = ["Environment", "Message", "NoMoneyException", "Role", "Team"]

# The key is not "version", which a subclass may have as a field. A file without it is read as version 1.
_FORMAT_KEY, _FORMAT_VERSION = "rolecall_format", 1


class Team(BaseModel):
    """It also takes `roles=` and `env_desc=`."""

    model_config = ConfigDict(arbitrary_types_allowed=True)

    env: Environment = Field(default_factory=Environment)
    investment: float = 10.0  # only `invest` sets the budget, as in MetaGPT
    idea: str = ""

    def __init__(self, context: Context | None = None, **fields: Any) -> None:
        if fields.pop("use_mgx", False):
            raise NotOffered("use_mgx=True", "use_mgx=False, or rolecall.Team(collaborate=True)")
        if fields.get("env") is None:
            fields.pop("env", None)
        super().__init__(**fields)
        warn_of_unknown(type(self).__name__, fields.keys() - dict(self).keys() - {"roles", "env_desc"})
        self.env = self.env or Environment()  # a subclass may declare it with None as its default
        self.env.context = context or Context()
        if "roles" in fields:
            self.hire(fields["roles"])
        # After the hiring, as in MetaGPT, where those roles' system prompts lack it too.
        self.env.desc = fields.get("env_desc", self.env.desc)

    def hire(self, roles: Iterable[Role]) -> None:
        self.env.add_roles(roles)

    @property
    def cost_manager(self) -> CostManager:
        return self.env.context.cost_manager

    def invest(self, investment: float) -> None:
        """Set the budget in dollars. It is checked before each round."""
        self.investment = self.cost_manager.max_budget = investment
        logger.info(f"The team's budget is ${investment}.")

    def _check_balance(self) -> None:
        spent, budget = self.cost_manager.total_cost, self.cost_manager.max_budget
        if spent >= budget:
            raise NoMoneyException(spent, f"The budget of ${budget} is used up")

    def run_project(self, idea: str, send_to: Any = "") -> None:
        self.idea = idea
        self.env.publish_message(Message(idea, role="Human", send_to=send_to), peekable=False)

    def start_project(self, idea: str, send_to: Any = "") -> None:
        self.run_project(idea=idea, send_to=send_to)

    @serialize_decorator
    async def run(
        self, n_round: int = 3, idea: str = "", send_to: Any = "", auto_archive: bool = True
    ) -> str:
        """Play until `n_round` rounds are over or all are idle. Gives the history, or None after an error."""
        if idea:
            self.run_project(idea=idea, send_to=send_to)
        while n_round > 0 and not self.env.is_idle:
            self._check_balance()
            await self.env.run()
            n_round -= 1
        self.env.archive(auto_archive)
        return self.env.history

    def serialize(self, stg_path: Path | None = None) -> None:
        """Write `team.json`, with no model and no key."""
        folder = stg_path or const.SERDESER_PATH / "team"
        stored = {_FORMAT_KEY: _FORMAT_VERSION, **self.model_dump(), "context": self.env.context.serialize()}
        write_json_file(Path(folder, "team.json"), stored)

    @classmethod
    def deserialize(cls, stg_path: Path, context: Context | None = None) -> Self:
        file = Path(stg_path, "team.json")
        stored, context = read_json_file(file), context or Context()
        if not isinstance(stored, dict):
            raise ConfigError(f"{file} does not hold a team.")
        if (version := stored.pop(_FORMAT_KEY, 1)) != _FORMAT_VERSION:
            raise ConfigError(
                f"{file} has format version {version!r}, and this rolecall reads {_FORMAT_VERSION}. "
                "Upgrade rolecall."
            )
        context.deserialize(stored.pop("context", None))
        return cls(context=context, **stored)
