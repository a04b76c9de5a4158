from dataclasses import replace
from random import Random

import pytest

from rolecall.scenarios.werewolf.rules import DECK, LAST_DAY, Fact, Game, deal, play

WOLF, OTHER_WOLF, VILLAGER, OTHER_VILLAGER, SEER, WITCH, GUARD = range(1, 8)
START = Game(DECK)


def night(game=START, protect=None, kill=None, cure=None, poison=None, inspect=None):
    for target in (protect, kill, cure, poison, inspect):
        game, facts = play(game, dict.fromkeys(game.options, target) if target else {})
    return game, facts


def quiet_day(game):
    return play(play(game, {})[0], {})[0]


def test_a_deal_uses_the_whole_deck_and_tells_each_card_to_its_holder_only():
    game, facts = deal(Random(5))
    assert sorted(game.cards) == sorted(DECK)
    assert [(f.kind, f.to) for f in facts[1:8]] == [(card, (n,)) for n, card in enumerate(game.cards, 1)]
    assert [f.kind for f in facts if not f.to] == ["rules", "night"]


@pytest.mark.parametrize(
    ("moves", "dead"),
    [
        ({}, ()),
        ({"kill": SEER}, (SEER,)),
        ({"kill": SEER, "protect": SEER}, ()),
        ({"kill": SEER, "cure": SEER}, ()),
        ({"kill": SEER, "protect": SEER, "cure": SEER}, ()),
        ({"kill": SEER, "poison": WOLF}, (WOLF, SEER)),
        ({"kill": SEER, "poison": SEER}, (SEER,)),
        ({"protect": VILLAGER, "poison": VILLAGER}, (VILLAGER,)),
    ],
)
def test_dawn_names_the_dead_in_seat_order_and_no_cause(moves, dead):
    game, facts = night(**moves)
    assert facts == [Fact("died" if dead else "quiet", dead)]
    assert set(game.alive) == set(START.alive) - set(dead)


def test_the_guard_cannot_protect_one_player_twice_running():
    game = quiet_day(night(protect=SEER)[0])
    with pytest.raises(ValueError, match="cannot choose"):
        play(game, {GUARD: SEER})
    assert SEER in quiet_day(night(game)[0]).options[GUARD]


@pytest.mark.parametrize("second", ["cure", "poison"])
def test_each_potion_is_used_once(second):
    game = quiet_day(night(kill=SEER, cure=SEER)[0])
    game = quiet_day(night(game, poison=WOLF)[0])
    with pytest.raises(ValueError, match="cannot choose"):
        night(game, kill=SEER, **{second: SEER})


def test_the_witch_uses_one_potion_in_a_night():
    with pytest.raises(ValueError, match="poison phase"):
        night(kill=SEER, cure=SEER, poison=WOLF)


def test_only_the_seer_learns_a_vision():
    assert night(inspect=WOLF)[1][0] == Fact("seen_wolf", (WOLF,), to=(SEER,))
    assert night(inspect=WITCH)[1][0] == Fact("seen_good", (WITCH,), to=(SEER,))


def test_the_dead_seer_is_still_called_but_has_no_choice():
    assert replace(START, phase="inspect", alive=(1, 2, 3, 4, 6, 7)).options == {SEER: ()}


def test_the_lower_seat_decides_between_werewolves():
    assert play(replace(START, phase="kill"), {OTHER_WOLF: SEER, WOLF: WITCH})[0].attacked == WITCH


def test_a_tie_goes_to_a_runoff_and_a_second_tie_spares_everyone():
    tie = {VILLAGER: WOLF, WOLF: SEER}
    game, _ = play(replace(START, phase="vote"), tie)
    assert (game.options[GUARD], game.options[WOLF]) == ((WOLF, SEER), (SEER,))
    assert WOLF not in play(game, {GUARD: WOLF})[0].alive
    game, _ = play(game, tie)
    assert (game.alive, game.phase, game.day) == (START.alive, "protect", 2)


def test_each_side_can_win_by_night_and_by_day():
    last_wolf, near_parity = replace(START, alive=(1, 5, 6)), replace(START, alive=(1, 2, 3, 4, 5))
    assert night(last_wolf, kill=SEER, poison=WOLF)[0].winner == "villagers"
    assert play(replace(last_wolf, phase="vote"), {SEER: WOLF})[0].winner == "villagers"
    assert night(near_parity, kill=SEER)[0].winner == "werewolves"
    game, _ = play(replace(near_parity, phase="vote"), {WOLF: SEER})
    assert game.winner == "werewolves"
    with pytest.raises(ValueError, match="over"):
        play(game, {})


def test_a_table_that_only_abstains_ends_in_a_draw():
    game = START
    while not game.winner:
        game, _ = play(game, {})
    assert (game.winner, game.day) == ("draw", LAST_DAY)
