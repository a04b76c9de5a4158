"""Werewolf for seven, with a Moderator whose `_think` is written by hand."""

from collections.abc import Sequence
from random import Random

from rolecall import LLM, ConfigError, ReAct, Role, Team
from rolecall.scenarios.werewolf.moderator import AnnounceResult, Moderator, Outcome
from rolecall.scenarios.werewolf.players import RulePlayer
from rolecall.scenarios.werewolf.prompts import PROMPTS, Language
from rolecall.scenarios.werewolf.rules import SEATS

__all__ = ["Outcome", "make_team"]


def make_team(
    seed: int | None = None, seats: str | Sequence[str | LLM] = "rules", language: Language = "en"
) -> Team:
    """Make a team that plays one game when it is run, on any task. The result's `output` is an `Outcome`.

    `seats` is "rules" or "model" for all seven, or a list of seven: "rules", "model" (the run's), "human",
    or a model for that seat. `seed` fixes the deal and the play of the rule-based seats.
    """
    if language not in PROMPTS:
        raise ConfigError(f"Werewolf is played in {' or '.join(PROMPTS)}, not {language!r}.")
    kinds = [seats] * len(SEATS) if isinstance(seats, str) else list(seats)
    if len(kinds) != len(SEATS):
        raise ConfigError(f"Werewolf has {len(SEATS)} seats, and {len(kinds)} were given.")
    moderator = Moderator(name=PROMPTS[language].moderator, seed=seed, language=language)
    players = [_player(seat, kind, seed, language) for seat, kind in zip(SEATS, kinds, strict=True)]
    for player in players:
        player.watch, player.listen = [], [moderator.name]
    return Team([moderator, *players], name="werewolf", result=AnnounceResult)


def _player(seat: int, kind: str | LLM, seed: int | None, language: Language) -> Role:
    prompts = PROMPTS[language]
    name = prompts.name(seat)
    if kind == "rules":
        own_seed = None if seed is None else Random(f"{seed}/{seat}").getrandbits(48)
        return RulePlayer(name=name, seed=own_seed, language=language)
    if isinstance(kind, str) and kind not in ("model", "human"):
        raise ConfigError(f'A seat is "rules", "model" or "human", not {kind!r}.')
    player = Role(name=name, goal=prompts.goal, mode=ReAct(language=language), is_human=kind == "human")
    if not isinstance(kind, str):
        player.llm = kind
    return player
