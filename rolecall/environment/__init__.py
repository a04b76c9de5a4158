"""Where roles meet."""

from rolecall.environment.environment import Environment
from rolecall.environment.group_chat import GroupChat
from rolecall.environment.speaker_context import SpeakerContext
from rolecall.environment.team import Team

__all__ = ["Environment", "GroupChat", "SpeakerContext", "Team"]
