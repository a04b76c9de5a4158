"""The rules, as a pure state machine: `deal` a Game, read its `options`, and `play` the moves.

Nothing here knows of roles, messages, models or words. A player is a seat number.
"""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from random import Random
from typing import Literal

Card = Literal["werewolf", "villager", "seer", "witch", "guard"]
Phase = Literal["protect", "kill", "cure", "poison", "inspect", "talk", "vote", "runoff"]
Winner = Literal["werewolves", "villagers", "draw"]
Moves = Mapping[int, int]  # each player's target; whoever is missing abstains

DECK: tuple[Card, ...] = ("werewolf", "werewolf", "villager", "villager", "seer", "witch", "guard")
SEATS = tuple(range(1, len(DECK) + 1))
LAST_DAY = 10  # players who all abstain would otherwise go on for ever


@dataclass(frozen=True)
class Fact:
    """Something that became known about some seats: `to` those seats only, or else to all."""

    kind: str
    about: tuple[int, ...] = ()
    to: tuple[int, ...] = ()


@dataclass(frozen=True)
class Game:
    cards: tuple[Card, ...]
    alive: tuple[int, ...] = SEATS
    day: int = 1
    phase: Phase = "protect"
    guarded: int | None = None  # tonight, or last night until the guard has moved
    attacked: int | None = None
    cured: bool = False
    poisoned: int | None = None
    has_cure: bool = True
    has_poison: bool = True
    tied: tuple[int, ...] = ()
    winner: Winner | None = None

    def holders(self, card: Card) -> tuple[int, ...]:
        return tuple(seat for seat in SEATS if self.cards[seat - 1] == card)

    @property
    def wolves(self) -> tuple[int, ...]:
        """Those that are alive."""
        return tuple(seat for seat in self.holders("werewolf") if seat in self.alive)

    @property
    def options(self) -> dict[int, tuple[int, ...]]:
        """Who moves now, and the seats that each may choose. Abstaining is always allowed.

        The guard, witch and seer are called even when dead, or a shorter night would give them away.
        """
        if self.phase in _CALLED:
            movers = self.holders(_CALLED[self.phase])
        else:
            movers = self.wolves if self.phase == "kill" else self.alive
        return {seat: self._targets(seat) for seat in movers}

    def _targets(self, seat: int) -> tuple[int, ...]:
        def allowed(target: int) -> bool:
            match self.phase:
                case "protect":
                    return target != self.guarded
                case "kill":
                    return target not in self.wolves
                case "cure":
                    return self.has_cure and target == self.attacked
                case "poison":
                    return self.has_poison and not self.cured and target != seat
                case "runoff":
                    return target in self.tied and target != seat
            return self.phase != "talk" and target != seat

        return tuple(filter(allowed, self.alive)) if seat in self.alive else ()


Change = tuple[Game, list[Fact]]
_CALLED: dict[Phase, Card] = {"protect": "guard", "cure": "witch", "poison": "witch", "inspect": "seer"}


def deal(random: Random) -> Change:
    game = Game(tuple(random.sample(DECK, len(DECK))))
    cards = [Fact(card, (seat,), to=(seat,)) for seat, card in zip(SEATS, game.cards, strict=True)]
    return game, [Fact("rules"), *cards, Fact("pack", game.wolves, to=game.wolves), Fact("night", SEATS)]


def play(game: Game, moves: Moves) -> Change:
    """The game after the moves of its current phase, and what they make known."""
    if game.winner:
        raise ValueError("The game is over.")
    options = game.options
    for seat, target in moves.items():
        if target not in options.get(seat, ()):
            raise ValueError(f"Seat {seat} cannot choose {target} in the {game.phase} phase.")
    return _PHASES[game.phase](game, dict(sorted(moves.items())))


def _first(moves: Moves) -> int | None:
    return next(iter(moves.values()), None)


def _protect(game: Game, moves: Moves) -> Change:
    return replace(game, phase="kill", guarded=_first(moves)), []


def _kill(game: Game, moves: Moves) -> Change:
    """If the werewolves disagree, the lower seat decides."""
    victim = _first(moves)
    facts = [Fact("attack", (victim,), to=game.wolves)] if victim else []
    return replace(game, phase="cure", attacked=victim), facts


def _cure(game: Game, moves: Moves) -> Change:
    return replace(game, phase="poison", cured=bool(moves), has_cure=game.has_cure and not moves), []


def _poison(game: Game, moves: Moves) -> Change:
    has_poison = game.has_poison and not moves
    return replace(game, phase="inspect", poisoned=_first(moves), has_poison=has_poison), []


def _inspect(game: Game, moves: Moves) -> Change:
    facts = [
        Fact("seen_wolf" if target in game.wolves else "seen_good", (target,), to=(seer,))
        for seer, target in moves.items()
    ]
    killed = None if game.cured or game.attacked == game.guarded else game.attacked
    dead = tuple(seat for seat in SEATS if seat in (killed, game.poisoned))  # seat order hides the cause
    game = replace(_without(game, dead), phase="talk", attacked=None, cured=False, poisoned=None)
    return game, [*facts, Fact("died" if dead else "quiet", dead)]


def _talk(game: Game, moves: Moves) -> Change:
    return replace(game, phase="vote"), []


def _vote(game: Game, moves: Moves) -> Change:
    facts = [
        Fact("voted", (seat, moves[seat])) if seat in moves else Fact("abstained", (seat,))
        for seat in game.alive
    ]
    tally = Counter(moves.values())
    leaders = tuple(sorted(seat for seat in tally if tally[seat] == max(tally.values())))
    if len(leaders) > 1 and game.phase == "vote":
        return replace(game, phase="runoff", tied=leaders), [*facts, Fact("tie", leaders)]
    out = leaders if len(leaders) == 1 else ()
    game = replace(_without(game, out), tied=())
    facts.append(Fact("exiled" if out else "no_exile", out))
    if game.winner or game.day == LAST_DAY:
        return replace(game, winner=game.winner or "draw"), facts
    return replace(game, phase="protect", day=game.day + 1), [*facts, Fact("night", game.alive)]


def _without(game: Game, dead: tuple[int, ...]) -> Game:
    game = replace(game, alive=tuple(seat for seat in game.alive if seat not in dead))
    if not game.wolves:
        return replace(game, winner="villagers")
    return replace(game, winner="werewolves") if 2 * len(game.wolves) >= len(game.alive) else game


_PHASES: dict[Phase, Callable[[Game, Moves], Change]] = {
    "protect": _protect,
    "kill": _kill,
    "cure": _cure,
    "poison": _poison,
    "inspect": _inspect,
    "talk": _talk,
    "vote": _vote,
    "runoff": _vote,
}
