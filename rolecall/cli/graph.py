"""`rolecall graph`: an SOP or a team's wiring, as Mermaid."""

from __future__ import annotations

import argparse

from rolecall.cli.targets import Factory
from rolecall.cli.terminal import emit
from rolecall.environment import Team
from rolecall.sops import SOP
from rolecall.sops.diagrams import team_diagram
from rolecall.specs import TARGET_HELP


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("target", metavar="TARGET", help=TARGET_HELP)


def main(args: argparse.Namespace) -> int:
    target = Factory(args.target)()
    sop = getattr(target, "mode", target)
    if isinstance(sop, SOP):
        emit(sop.to_mermaid())
    else:
        emit(team_diagram(target if isinstance(target, Team) else Team([target])))
    return 0
