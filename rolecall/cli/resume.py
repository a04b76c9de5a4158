"""`rolecall resume`: go on with a stored run."""

from __future__ import annotations

import argparse
from functools import partial

from rolecall.cli import options
from rolecall.cli.execution import execute, new_display, report
from rolecall.cli.questions import edited_args
from rolecall.cli.stored_runs import add_run, by_prefix, open_questions, read_run, rebuilt
from rolecall.cli.terminal import say
from rolecall.errors import ConfigError
from rolecall.questions import Answer, Approve, Question, Refuse, Reply
from rolecall.runtime.resume import resume_run


def configure(parser: argparse.ArgumentParser) -> None:
    add_run(parser, target=True)
    parser.add_argument("--force", action="store_true", help="take the run from a process that still has it")
    parser.add_argument(
        "--reworded", action="store_true", help="keep recorded replies whose prompts have changed"
    )
    group = parser.add_argument_group("answers", "Each takes a question's id, and may be repeated.")
    add = partial(group.add_argument, action="append", default=[])
    add("--approve", metavar="ID", help="go ahead")
    add("--edit", nargs=2, metavar=("ID", "JSON"), help="approve, with these arguments changed")
    add("--refuse", metavar="ID", help="do not")
    add("--reason", metavar="TEXT", help="why not, for the model: one for all refusals, or one each")
    add("--reply", nargs=2, metavar=("ID", "TEXT"), help="a human role's words, or a call's result")
    options.add_model(parser)
    options.add_limits(parser)
    options.add_output(parser)


def main(args: argparse.Namespace) -> int:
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
    with rebuilt(args, info) as (factory, llm, journal):
        job = partial(
            resume_run,
            run_id=info.run_id,
            journal=journal,
            answers=answers,
            force=args.force,
            reworded=args.reworded,
        )
        outcome = execute(args, factory.build, job, new_display(args, info.meta, after=before), llm=llm)
    ended = outcome.result.events[-1].seq < info.events
    if ended and not (args.quiet or args.log_json):
        say("Nothing was left to do. This is the stored result.", "dim")
    return report(args, outcome, info.meta)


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
