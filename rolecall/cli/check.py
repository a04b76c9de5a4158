"""`rolecall check`: an SOP's faults, or those in a team's wiring."""

from __future__ import annotations

import argparse
import os

from rolecall.cli.targets import Factory
from rolecall.cli.terminal import emit
from rolecall.environment import Team
from rolecall.environment.wiring import Finding
from rolecall.roles import Role
from rolecall.sops import SOP
from rolecall.sops.advice import warnings_for
from rolecall.sops.definition import ready
from rolecall.sops.faults import SOPError
from rolecall.specs import TARGET_HELP


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("targets", nargs="+", metavar="TARGET", help=TARGET_HELP)


def main(args: argparse.Namespace) -> int:
    return max(_check(spec) for spec in args.targets)


def _check(spec: str) -> int:
    try:
        is_file = spec.lower().endswith((".yaml", ".yml")) and os.path.isfile(spec)
        target = SOP.load(spec) if is_file else Factory(spec)()
        if isinstance(target, SOP):
            ready(target, None)
        elif isinstance(getattr(target, "mode", None), SOP):
            ready(target.mode, target)
    except SOPError as error:
        emit(str(error))
        return 1
    findings = target.check() if isinstance(target, Team) else _handoff_faults(target)
    sop = target if isinstance(target, SOP) else getattr(target, "mode", None)
    lines = [*findings, *(warnings_for(sop) if isinstance(sop, SOP) else ())]
    emit("\n".join(f"{spec}: {line}" for line in lines) or f"{spec}: no faults found.")
    return int(any(finding.certain for finding in findings))


def _handoff_faults(target: object) -> list[Finding]:
    """What a role that runs alone watches does not matter."""
    findings = Team([target]).check() if isinstance(target, Role) else []
    return [finding for finding in findings if finding.kind.endswith("_handoff")]
