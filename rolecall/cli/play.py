"""`rolecall play`: the ready-made scenarios."""

from __future__ import annotations

import argparse
import os
from collections import Counter
from collections.abc import Callable
from typing import Any

import anyio

from rolecall import run
from rolecall.cli import options
from rolecall.cli.ask import require_model
from rolecall.cli.display import Display
from rolecall.cli.execution import run_target
from rolecall.cli.terminal import complain, emit_json, emit_table, say
from rolecall.errors import ConfigError, RunError, suggest
from rolecall.journal.recipe import Recipe
from rolecall.messages import Message

_SIDES = ("villagers", "werewolves")


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("name", help=", ".join(_SCENARIOS))
    options.add_task(parser)
    parser.add_argument(
        "--language", choices=("en", "zh"), default="en", help="the prompts' language (default: en)"
    )
    whole = options.number(int, 0)

    add = parser.add_argument_group("werewolf").add_argument
    add("--seed", type=whole, metavar="N", help="fixes the deal and the rule-based play")
    add("--games", type=options.number(int, 1), metavar="N", help="play N games, store none, count the wins")
    about = "rules, model or human: one for all, or seven with commas (default: rules, or model with --model)"
    add("--seats", metavar="KINDS", help=about)
    add("--human", type=int, choices=range(1, 8), metavar="SEAT", help="take this seat yourself, 1 to 7")

    about = (
        "the company's new folder or git repository (default: project), or the analyst's (default: analysis)"
    )
    parser.add_argument_group("company and analyst").add_argument("--folder", metavar="DIR", help=about)

    add = parser.add_argument_group("analyst").add_argument
    add("--data", action="append", metavar="PATH", help="a file or folder to analyse; repeatable")
    about = "seconds after which a cell is interrupted (default: 120)"
    add("--cell-seconds", type=options.number(int, 1), metavar="N", help=about)

    add = parser.add_argument_group("company").add_argument
    add("--repairs", type=whole, metavar="N", help="tries at mending failing tests (default: 3)")

    add = parser.add_argument_group("debate").add_argument
    add(
        "--side",
        action="append",
        metavar="NAME[=POSITION]",
        help="a side; give two or more (default: For, Against)",
    )
    add("--rounds", type=options.number(int, 1), metavar="N", help="speeches of each side (default: 2)")

    add = parser.add_argument_group("research").add_argument
    add("--documents", metavar="PATH", help="a folder or file to search (default: the web)")
    options.add_running(parser)


def main(args: argparse.Namespace) -> int:
    if args.name not in _SCENARIOS:
        known = ", ".join(_SCENARIOS)
        raise ConfigError(
            f'There is no scenario "{args.name}".{suggest(args.name, _SCENARIOS)} Try: {known}.'
        )
    play, own_flags = _SCENARIOS[args.name]
    for name, (_, flags) in _SCENARIOS.items():
        for flag in flags:
            if flag not in own_flags and getattr(args, flag) is not None:
                raise ConfigError(f"--{flag.replace('_', '-')} is for {name}, not for {args.name}.")
    return play(args)


def _recipe(args: argparse.Namespace, **kwargs: Any) -> Recipe:
    given = {name: value for name, value in kwargs.items() if value is not None}
    return Recipe(f"rolecall.scenarios.{args.name}:make_team", {"language": args.language, **given})


def _task(args: argparse.Namespace, what: str, example: str) -> Message:
    task = options.task_of(args)
    if task is None:
        raise ConfigError(f'Give {what}, as in: rolecall play {args.name} "{example}"')
    require_model(args)
    return task


def _absolute(path: str) -> str:
    """An empty path stays empty, so that an unset shell variable is not taken for the current folder."""
    return path and os.path.abspath(os.path.expanduser(path))


def _analyst(args: argparse.Namespace) -> int:
    task = _task(args, "a question", "Which region grew fastest?")
    data, folder = [_absolute(path) for path in args.data or ()], _absolute(args.folder or "analysis")
    return run_target(args, _recipe(args, data=data, folder=folder, timeout=args.cell_seconds), task)


def _company(args: argparse.Namespace) -> int:
    task = _task(args, "a requirement", "A converter for Roman numerals")
    folder = _absolute(args.folder or "project")
    return run_target(args, _recipe(args, folder=folder, repairs=args.repairs), task)


def _debate(args: argparse.Namespace) -> int:
    pairs = [side.partition("=") for side in args.side or ()]
    sides = {name.strip(): (position or name).strip() for name, _, position in pairs}
    if len(sides) < len(pairs):
        raise ConfigError("Each --side needs a name of its own.")
    task = _task(args, "a motion", "Tests should be written first")
    return run_target(args, _recipe(args, sides=sides or None, rounds=args.rounds), task)


def _research(args: argparse.Namespace) -> int:
    task = _task(args, "a question", "Why did Concorde stop flying?")
    documents = args.documents and _absolute(args.documents)
    return run_target(args, _recipe(args, documents=documents), task)


def _werewolf(args: argparse.Namespace) -> int:
    from rolecall.scenarios.werewolf.prompts import PROMPTS

    seats = _seats(args)
    people = [PROMPTS[args.language].name(n) for n, kind in enumerate(seats, 1) if kind == "human"]
    if len(people) > 1:
        raise ConfigError("Only one seat can be human: people at one terminal would see each other's cards.")
    if people and (args.games or args.json or args.log_json):
        raise ConfigError(
            "A human seat plays one game, without --json or --log-json, which tell all secrets."
        )
    if "model" in seats:
        require_model(args)
    seed = int.from_bytes(os.urandom(4)) if args.seed is None else args.seed
    if not (args.quiet or args.log_json):
        kinds = {"rules": "rule-based", "model": "played by the model", "human": "human"}
        counts = ", ".join(f"{count} {kinds[kind]}" for kind, count in Counter(seats).items())
        say(f"Seats: {counts}. " + (f"You are {people[0]}." if people else f"Seed: {seed}."), "dim")
    if args.games:
        return _many_games(args, seats, seed)
    recipe, task = _recipe(args, seed=seed, seats=seats), options.task_of(args) or "Play a game."
    if people:
        return run_target(args, recipe, task, meta={"seen_by": people[0]})
    # The Moderator's and players' Actions add nothing to what they say.
    display = None if args.quiet or args.log_json else Display(hide=("action", "observation"))
    return run_target(args, recipe, task, display=display)


def _seats(args: argparse.Namespace) -> list[str]:
    """A model in the settings is not enough to fill the seats: a thousand games would cost real money."""
    chosen = args.seats or ("model" if args.model or args.base_url else "rules")
    seats = [kind.strip().lower() for kind in chosen.replace("，", ",").split(",")]
    if len(seats) not in (1, 7) or not set(seats) <= {"rules", "model", "human"}:
        raise ConfigError(
            f'--seats takes rules, model or human, or seven of them with commas. Got "{chosen}".'
        )
    seats *= 7 // len(seats)
    if args.human:
        seats[args.human - 1] = "human"
    return seats


def _many_games(args: argparse.Namespace, seats: list[str], seed: int) -> int:
    from rolecall.scenarios.werewolf import make_team

    if args.journal:
        raise ConfigError("--games stores nothing, so it takes no --journal. Store one game with its --seed.")
    ends: Counter[str] = Counter()

    async def play() -> None:
        llm, limits = options.llm_of(args), options.limits_of(args)
        for game in range(args.games):
            result = await run(make_team(seed + game, seats, args.language), "Play.", llm=llm, limits=limits)
            ends[result.output.winner if result.ok and result.output else "unfinished"] += 1
            if "model" in seats and not (args.quiet or args.log_json):
                say(f"Seed {seed + game}: {result.answer if result.ok else result.stop.value}", "dim")

    options.start_logging(args)
    try:
        anyio.run(play)
    except KeyboardInterrupt:
        say("\nInterrupted.")
    except RunError as error:
        complain(error, args)
    games, wins = ends.total(), {side: ends[side] for side in _SIDES}
    if args.json:
        others = {"draws": ends["draw"], "unfinished": ends["unfinished"]}
        emit_json({"version": 1, "games": games, "wins": wins, **others, "seed": seed, "seats": seats})
    elif games:
        rows = [[end, str(count), f"{count / games:.1%}"] for end, count in (wins | ends).items()]
        emit_table([["winner", "games", "rate"], *rows])
    return int(games - ends["unfinished"] < args.games)


_SCENARIOS: dict[str, tuple[Callable[[argparse.Namespace], int], tuple[str, ...]]] = {
    "werewolf": (_werewolf, ("seed", "games", "seats", "human")),
    "company": (_company, ("folder", "repairs")),
    "debate": (_debate, ("side", "rounds")),
    "research": (_research, ("documents",)),
    "analyst": (_analyst, ("data", "folder", "cell_seconds")),
}
