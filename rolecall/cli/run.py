"""`rolecall run`: a user's own role, team or SOP."""

from __future__ import annotations

import argparse

from rolecall.cli import options
from rolecall.cli.execution import run_target
from rolecall.journal.recipe import Recipe
from rolecall.specs import TARGET_HELP


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("target", help=TARGET_HELP)
    options.add_task(parser)
    options.add_session(parser)
    options.add_running(parser)


def main(args: argparse.Namespace) -> int:
    return run_target(args, Recipe(args.target), options.task_of(args))
