"""`rolecall resume`: go on with a stored run."""

from __future__ import annotations

import argparse
from functools import partial
from typing import Any

from rolecall.cli import options
from rolecall.cli.execution import ResultWithError, execute, new_display, report, result_json
from rolecall.cli.matching import TargetMatcher, each_with_its_own_code
from rolecall.cli.questions import edited_args
from rolecall.cli.stored_runs import (
    add_run,
    by_prefix,
    open_questions,
    read_run,
    rebuilt,
    refuse_without_safeguards,
)
from rolecall.cli.terminal import complain, emit, emit_json, say
from rolecall.clock import clock
from rolecall.errors import ConfigError, RolecallError, RunTaken
from rolecall.journal.connect import open_store
from rolecall.journal.reading import is_due, is_submitted, read_events, refresh_wake_up
from rolecall.journal.store import RunInfo
from rolecall.questions import Answer, Approve, Question, Refuse, Reply
from rolecall.runtime.definitions import definition_to_follow
from rolecall.runtime.result import RunResult, stored_result
from rolecall.runtime.resume import resume_run
from rolecall.text import brief, printable


def configure(parser: argparse.ArgumentParser) -> None:
    add_run(parser, target=True, optional=True)
    parser.add_argument(
        "--due", action="store_true", help="resume every run whose timer, deadline or signal has come"
    )
    parser.add_argument(
        "--stored-definition", action="store_true", help="finish on the YAML SOP as it was when the run began"
    )
    parser.add_argument("--force", action="store_true", help="take the run from a process that still has it")
    parser.add_argument(
        "--reworded", action="store_true", help="keep recorded replies whose prompts have changed"
    )
    group = parser.add_argument_group("answers", "Each takes a question's id, and may be repeated.")
    add = partial(group.add_argument, action="append", default=[])
    add("--approve", metavar="ID", help="let the tool call, step or plan go ahead")
    add("--edit", nargs=2, metavar=("ID", "JSON"), help="approve, with these arguments changed")
    add("--refuse", metavar="ID", help="refuse the tool call, step or plan")
    add("--reason", metavar="TEXT", help="the reason to tell the model: one for all refusals, or one each")
    add("--reply", nargs=2, metavar=("ID", "TEXT"), help="give a human role's words, or a call's result")
    options.add_model(parser)
    options.add_limits(parser)
    options.add_output(parser)


def main(args: argparse.Namespace) -> int:
    if args.due == (args.run is not None):
        raise ConfigError("Give a run, as in: rolecall resume last. Or give only --due.")
    return _resume_all_due(args) if args.due else _resume_one(args)


def _resume_one(args: argparse.Namespace) -> int:
    info, before = read_run(args, any_run=True)
    answers = _answers(args, open_questions(before))
    if "seen_by" in info.meta and not before.ok and (args.json or args.log_json):
        raise ConfigError(f"--json and --log-json would show what {info.meta['seen_by']} may not know yet.")
    if "temporal" in info.meta:
        from rolecall.cli.submit import resume_submitted

        return resume_submitted(args, info, answers)
    if "runner" in info.meta and not args.target:
        from rolecall.cli.submit import leave_for_runner

        return leave_for_runner(args, info, answers)
    flags = {"force": args.force, "reworded": args.reworded, "stored_definition": args.stored_definition}
    outcome = resume_here(args, info, before, answers, **flags)
    ended = outcome.result.events[-1].seq < info.events
    if ended and not (args.quiet or args.log_json):
        say("Nothing was left to do. This is the stored result.", "dim")
    return report(args, outcome, info.meta)


def resume_here(
    args: argparse.Namespace, info: RunInfo, before: RunResult, answers: dict[str, Answer], **flags: Any
) -> ResultWithError:
    definition = definition_to_follow(before.events, flags.get("stored_definition", False))
    with rebuilt(args, info, definition=definition) as (factory, llm, journal):
        refuse_without_safeguards(args, before)
        job = partial(resume_run, run_id=info.run_id, journal=journal, answers=answers, **flags)
        return execute(args, factory.build, job, new_display(args, info.meta, after=before), llm=llm)


def _resume_all_due(args: argparse.Namespace) -> int:
    """A run that pauses again has done well, and one that fails holds up no other."""
    if args.approve or args.edit or args.refuse or args.reply or args.force:
        raise ConfigError("--due takes no answers and no --force. Give those with a run's id.")
    matcher, has_failed, left = args.target and TargetMatcher(args.target), False, []
    with open_store(options.journal_of(args), create=False) as store:
        for listed in each_with_its_own_code(
            filter(None, map(store.info, store.due(clock.now()))), args.target
        ):
            info = store.info(listed.run_id)  # another process may have taken it up meanwhile
            if info is None or info.status not in ("paused", "crashed") or is_submitted(info):
                continue
            if not is_due(store, info):
                refresh_wake_up(store, info.run_id)
                continue
            before = stored_result(info.run_id, read_events(store, info.run_id))
            if matcher and not matcher.owns(info, before):
                left.append(info.run_id)
            else:
                has_failed |= not _resume_due(argparse.Namespace(**vars(args)), info, before)
    if left and not args.quiet:
        say(f"Also due, but of other targets: {brief(', '.join(left))}.", "dim")
    return int(has_failed)


def _resume_due(args: argparse.Namespace, info: RunInfo, before: RunResult) -> bool:
    """Prints a line on what became of it, and returns whether that was as it should be."""
    try:
        outcome = resume_here(
            args, info, before, {}, reworded=args.reworded, stored_definition=args.stored_definition
        )
    except RunTaken:
        return True
    except RolecallError as error:
        say(f"Run {info.run_id} cannot go on. {error}", "red")
        return False
    if args.json:
        emit_json(result_json(outcome.result), indent=None)
    else:
        emit(printable(f"{info.run_id}: {outcome.result.stop.value}"))
    if outcome.error:
        complain(outcome.error, args)
    elif outcome.result.stop == "cancelled" and outcome.result.events[-1].early:
        raise KeyboardInterrupt
    return outcome.error is None


def _answers(args: argparse.Namespace, pending: list[Question]) -> dict[str, Answer]:
    questions, answers = {question.id: question for question in pending}, dict[str, Answer]()

    def question_for(typed: str, *, in_words: bool = False) -> Question:
        key = by_prefix(typed, questions, "questions")
        if key is None:
            raise ConfigError(f'No question "{typed}" is pending. Pending: {", ".join(questions) or "none"}.')
        if key in answers:
            raise ConfigError(f"Question {key} was given two answers. Give one.")
        if questions[key].kind == "human" and not in_words:
            raise ConfigError(f"Question {key} wants words: --reply {key} TEXT")
        return questions[key]

    if len(args.reason) not in (0, min(len(args.refuse), 1), len(args.refuse)):
        raise ConfigError(
            "--reason goes with --refuse ID. Give one reason for all refusals, or one for each."
        )
    for typed in args.approve:
        answers[question_for(typed).id] = Approve()
    for typed, changes in args.edit:
        question = question_for(typed)
        answers[question.id] = Approve(edited_args(question, changes))
    for typed, reason in zip(args.refuse, (args.reason or [""]) * len(args.refuse), strict=False):
        answers[question_for(typed).id] = Refuse(reason)
    for typed, text in args.reply:
        answers[question_for(typed, in_words=True).id] = Reply(text)
    return answers
