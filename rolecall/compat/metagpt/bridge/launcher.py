"""`python -m rolecall.compat.metagpt [options] program.py [arguments]`."""

from __future__ import annotations

import argparse
import os
import secrets
import shlex
import sys
import traceback
from collections.abc import Awaitable, Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from functools import partial
from queue import SimpleQueue

import anyio
from pydantic import ValidationError

from rolecall import Limits, RolecallError, RunError, RunResult, resume, run
from rolecall.compat.metagpt.bridge import folders
from rolecall.compat.metagpt.bridge.keys import remember_keys, remember_keys_in_arguments, without_keys
from rolecall.compat.metagpt.bridge.script import Work, run_script, script_program
from rolecall.compat.metagpt.bridge.terminal import ask_at_terminal
from rolecall.compat.metagpt.utils.yaml_model import YamlModel
from rolecall.utils import command_line

_COMMAND = "python -m rolecall.compat.metagpt"
_LIMITS = {"max_cost": float, "max_tokens": int, "max_seconds": float}
_PATIENCE = 5  # seconds for a program to end once its run has
_FAILED, _MISUSED, _STOPPED_EARLY, _INTERRUPTED = 1, 2, 3, 130


def main() -> int:
    args = _arguments()
    if sys.path[:1] == [os.getcwd()]:  # `python -m` put it there, and `python program.py` would not have
        del sys.path[0]
    if not (args.journal or args.limits):
        run_script(args.command)
        return 0
    try:
        return _run_as_one_run(args)
    except RolecallError as error:
        _say(f"Error: {error}")
        return _MISUSED


def _arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(_COMMAND, description="Run a MetaGPT program on rolecall.")
    parser.add_argument(
        "--journal", metavar="FILE", help="record the run in this SQLite file or Postgres URL"
    )
    parser.add_argument("--resume", metavar="ID", help="go on with this run of the journal")
    parser.add_argument("--reworded", action="store_true", help="keep recorded replies whose prompts changed")
    for name, kind in _LIMITS.items():
        parser.add_argument(f"--{name.replace('_', '-')}", type=kind, help="a limit for the whole program")
    parser.add_argument("program", help="a Python file")
    parser.add_argument("arguments", nargs=argparse.REMAINDER, help="the program's own")
    args = parser.parse_args()
    if not os.path.isfile(args.program):
        parser.error(f"there is no file {args.program}")
    if args.program.endswith(".ipynb"):
        parser.error("in a notebook, call rolecall.compat.metagpt.install() in the first cell")
    if args.resume and not args.journal:
        parser.error("--resume needs --journal")
    if args.reworded and not args.resume:
        parser.error("--reworded needs --resume")
    given = {name: getattr(args, name) for name in _LIMITS if getattr(args, name) is not None}
    try:
        args.limits = Limits(**given) if given else None
    except ValidationError as error:
        problem = error.errors()[0]
        parser.error(f"--{str(problem['loc'][0]).replace('_', '-')}: {problem['msg']}")
    args.command = [args.program, *args.arguments]
    return args


def _run_as_one_run(args: argparse.Namespace) -> int:
    run_id, main_thread = args.resume or secrets.token_hex(6), _MainThread()
    _remember_keys(args.command)
    program = script_program(args.command, main_thread.carry_out)
    options = {"journal": args.journal, "limits": args.limits, "on_question": ask_at_terminal}
    if args.resume:
        job = partial(resume, program, run_id, reworded=args.reworded, **options)
    else:
        spec = f"{script_program.__module__}:{script_program.__name__}"
        task = shlex.join(map(without_keys, args.command))
        job = partial(run, program, task, run_id=run_id, spec=spec, **options)
    hint = _resume_hint(args, run_id)
    if args.journal and not args.resume:
        _say(f"This is run {run_id}.{hint}")
    try:
        result = main_thread.serve(job, f"Run {run_id} has stopped, and the program would not.{hint}")
    except RunError as error:
        if isinstance(main_thread.raised, SystemExit):
            raise main_thread.raised from None
        if main_thread.raised:
            _say("".join(traceback.format_exception(main_thread.raised)))
        _say(f"Run {run_id}: {error}{hint}")
        return _FAILED
    if isinstance(main_thread.raised, KeyboardInterrupt):
        _say(f"Run {run_id} was interrupted.{hint}")
        return _INTERRUPTED
    if not result.ok:
        _say(f"Run {run_id} stopped early: {result.stop.value}.{hint}")
        return _STOPPED_EARLY
    if not main_thread.has_worked:
        _say(f"Run {run_id} has finished already, so nothing was run.")
    return 0


def _remember_keys(command: list[str]) -> None:
    """The command is stored before the program has read its configuration."""
    for file in folders.config_files(folders.project_root(), folders.users_config_folder()):
        remember_keys(YamlModel.read_yaml(file))
    remember_keys_in_arguments(command)


def _resume_hint(args: argparse.Namespace, run_id: str) -> str:
    if not args.journal:
        return ""
    journal = "URL" if "://" in args.journal else args.journal  # a URL may hold a password
    words = ["--journal", journal, "--resume", run_id, *map(without_keys, args.command)]
    return f"\nTo resume it: {_COMMAND} {command_line(words)}"


def _say(text: str) -> None:
    print(without_keys(text), file=sys.stderr, flush=True)


class _MainThread:
    """The program keeps the main thread, for signals and windows, while its run has another."""

    def __init__(self) -> None:
        self._work: SimpleQueue[Work | None] = SimpleQueue()
        self._done: Future[None] = Future()
        self.raised: BaseException | None = None
        self.has_worked = False

    def carry_out(self, work: Work) -> None:
        """For the run: have the main thread do the work, and wait for it."""
        self._work.put(work)
        self._done.result()

    def serve(self, job: Callable[[], Awaitable[RunResult]], if_stuck: str) -> RunResult:
        with ThreadPoolExecutor(1) as other_thread:
            running = other_thread.submit(anyio.run, job)
            running.add_done_callback(lambda _: self._end_program(if_stuck))
            try:
                if work := self._work.get():
                    self.has_worked = True
                    work()
                self._done.set_result(None)
            except BaseException as error:
                self.raised = error
                self._done.set_exception(error)
            return running.result()

    def _end_program(self, last_words: str) -> None:
        """When the run is over. A program may be waiting for input, or catch whatever is raised to stop it."""
        self._work.put(None)
        if wait([self._done], _PATIENCE).not_done:
            _say(last_words)
            sys.stdout.flush()
            os._exit(_STOPPED_EARLY)
