"""Where roles meet."""

from rolecall.environment.environment import Environment
from rolecall.environment.group_chat import GroupChat
from rolecall.environment.team import Team

__all__ = ["Environment", "GroupChat", "Team"]
