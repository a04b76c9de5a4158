"""`rolecall chat`: a conversation with a role, which can be continued another day.

A session is a series of runs, one a turn. Each starts with a checkpoint of the role's memory.
"""

from __future__ import annotations

import argparse
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import chdir, suppress
from functools import partial
from typing import Any

import anyio

from rolecall import LongTermMemory, Role, resume
from rolecall.cli import options
from rolecall.cli.ask import add_role, require_model, role_kwargs
from rolecall.cli.execution import command_for, execute, new_display, print_next_steps, stored_meta, summary
from rolecall.cli.stored_runs import TURN_COMPLETE, absolute, all_runs, latest_turns, recall_model
from rolecall.cli.targets import Factory, Recipe
from rolecall.cli.terminal import complain, emit, say, stdout_to_stderr
from rolecall.errors import ConfigError, JournalError, RolecallError, suggest
from rolecall.journal.store import RunInfo
from rolecall.roles.memory import drop_summarised
from rolecall.runtime.runner import start
from rolecall.specs import TARGET_HELP
from rolecall.text import brief

_VERSION = 1
_ASSISTANT = "rolecall.cli.ask:assistant"
_DEFAULT_MEMORY = os.path.join(".rolecall", "memory.db")
_MEMORY_TOKENS = 8000
_HELP = """\
/remember TEXT  keep a fact in long-term memory
/memories       list the latest, or with words, the best matches
/forget ID      erase one; with words, the one that has them
/new            start another session
/quit           leave, as does Ctrl-D. Ctrl-C stops a reply.
End a line with \\ to go on to the next."""


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("target", nargs="?", help=f"a Role (default: an assistant): {TARGET_HELP}")
    add = parser.add_argument_group("memory").add_argument
    add("--session", metavar="NAME", help="the conversation to begin or continue (default: a new one)")
    add("--namespace", metavar="NAME", help='whose memories and sessions these are (default: "default")')
    add(
        "--memory",
        metavar="PATH",
        help=f"long-term memory: a path or Postgres URL (default: {_DEFAULT_MEMORY})",
    )
    add("--no-memory", dest="memory", action="store_const", const="", help="no long-term memory")
    about = f"summarise the conversation beyond this (default: the role's own, or {_MEMORY_TOKENS})"
    add("--memory-tokens", type=options.number(int, 100), metavar="N", help=about)
    add_role(parser)
    options.add_model(parser)
    options.add_journal(parser, optional=True)
    options.add_limits(parser)
    options.add_output(parser, json=False)


def main(args: argparse.Namespace) -> int:
    if args.target and role_kwargs(args):
        raise ConfigError("--tool, --mcp, --mode, --protocol and --language are for a chat without a target.")
    if args.session and args.no_journal:
        raise ConfigError("A session is kept in the journal, so --session cannot go with --no-journal.")
    with chdir(os.curdir):  # a session may move to its own folder
        return _converse(_Chat(args))


def _converse(chat: _Chat) -> int:
    chat.greet()
    for line in _lines(chat.at_terminal):
        if line.lower() in ("/quit", "/exit"):
            break
        chat.handle(line)
        if chat.failed and not chat.at_terminal:  # the lines that follow would lack their context
            break
    chat.print_how_to_continue()
    return int(chat.failed and not chat.at_terminal)


async def chat_role(
    target: str = _ASSISTANT,
    kwargs: dict[str, Any] | None = None,
    namespace: str | None = None,
    memory: str | None = None,
    memory_tokens: int | None = None,
) -> Role:
    """Stored runs name this function. `memory` None is the role's own or the default, and "" is none."""
    role = await Factory(target, kwargs, fresh=True).build()
    if not isinstance(role, Role):
        raise ConfigError(f"{target} is not a Role, so it cannot chat. Use `rolecall run` for it.")
    role.memory_tokens = memory_tokens or role.memory_tokens or _MEMORY_TOKENS
    if memory == "":
        role.long_term = None
    elif memory or role.long_term is None:
        role.long_term = LongTermMemory(memory or _DEFAULT_MEMORY, namespace or "default")
    elif namespace:
        role.long_term = role.long_term.within(namespace)
    return role


class _Chat:
    def __init__(self, args: argparse.Namespace) -> None:
        self.args, self.journal = args, "" if args.no_journal else absolute(options.journal_of(args))
        self.at_terminal, self.failed = sys.stdin.isatty(), False
        self.namespace, self.session = args.namespace or "default", args.session or _new_name()
        self.earlier = self._find_session()
        self.last_turn = self.earlier.run_id if self.earlier else None
        self.setup = self._setup()
        if self.earlier:
            folder = self.earlier.meta["recipe"]["cwd"]
            if os.path.isdir(folder) and not (args.target or args.memory or args.tools or args.mcp):
                os.chdir(folder)  # where its paths start from
            recall_model(args, self.earlier.meta)
        if "target" not in self.setup:
            require_model(args)
        self.llm = options.llm_of(args)
        self.role = self._restored()

    def _find_session(self) -> RunInfo | None:
        runs = all_runs(self.journal) if self.args.session else []
        found = latest_turns(runs).get((self.namespace, self.session))
        if found and found.meta["chat"].get("version") != _VERSION:
            raise JournalError(f'Session "{self.session}" was stored by a newer rolecall. Upgrade to go on.')
        return found

    def _setup(self) -> dict[str, Any]:
        """The keywords of `chat_role`: those stored with the session, overridden by the flags."""
        args = self.args
        setup = dict(self.earlier.meta["recipe"]["kwargs"]) if self.earlier else {}
        if args.target:
            setup |= {"target": args.target, "kwargs": {}}
        elif flags := role_kwargs(args):
            if "target" in setup:
                raise ConfigError(
                    f"This session is with {setup['target']}, whose code sets its tools and mode."
                )
            setup["kwargs"] = setup.get("kwargs", {}) | flags
        given = {name: getattr(args, name) for name in ("namespace", "memory", "memory_tokens")}
        return setup | {name: value for name, value in given.items() if value is not None}

    def _restored(self) -> Role:
        """The role as its last complete turn left it, which is what resuming a finished run gives."""

        async def restore() -> Role:
            role = await chat_role(**self.setup)
            if self.last_turn:
                await resume(role, self.last_turn, journal=self.journal)
            return role

        Factory(self.setup.get("target", _ASSISTANT))  # a file's own code may start an event loop
        with stdout_to_stderr():
            return anyio.run(restore)

    def tell(self, text: str) -> None:
        if not (self.args.quiet or self.args.log_json):
            say(text, "dim")

    def greet(self) -> None:
        if self.at_terminal:
            self.tell(f"Chatting with {self.role.name}. /help lists the commands, and Ctrl-D leaves.")
            for message in self.role.get_memories(4) if self.earlier else ():
                self.tell(f"  {message.sent_from or 'you'}: {brief(message.content, 200)}")

    def print_how_to_continue(self) -> None:
        if self.last_turn:
            words = ["--namespace", self.args.namespace] if self.args.namespace else []
            self.tell(f"To go on: {command_for(self.args, 'chat', '--session', self.session, *words)}")

    def handle(self, line: str) -> None:
        word, _, rest = line.replace("\u3000", " ").partition(" ")
        commands: dict[str, Callable[[str], None]] = {
            "/remember": self._remember,
            "/memories": self._memories,
            "/forget": self._forget,
            "/new": self._new,
            "/help": lambda _: say(_HELP),
        }
        try:
            if word in commands:
                commands[word](rest.strip())
            elif word[0] == "/" and (hint := suggest(word, [*commands, "/quit"])):
                raise ConfigError(f"There is no command {word}.{hint}")
            else:
                self._turn(line)
        except RolecallError as error:
            complain(error, self.args)
            self.failed = True

    def _turn(self, text: str) -> None:
        args, setup = self.args, dict(self.setup)
        if setup.get("memory"):
            setup["memory"] = options.public_url(setup["memory"])
        meta = stored_meta(args, Recipe(f"{__name__}:chat_role", setup))
        meta["chat"] = {"version": _VERSION, "namespace": self.namespace, "session": self.session}
        drop_summarised(self.role.rc.memory)

        async def role() -> Role:
            return self.role

        job, display = partial(start, task=text, meta=meta), new_display(args, {}, hide=("task",))
        outcome = execute(args, role, job, display, llm=self.llm, journal=self.journal or None)
        result = outcome.result
        if result.stop in TURN_COMPLETE:
            self.last_turn = result.run_id if self.journal else None
            if result.answer is not None:
                emit(result.answer)
        if outcome.error:
            complain(outcome.error, args)
        if not result.ok and not args.log_json:
            say(summary(result, bool(self.journal)), "yellow")
        if result.stop not in TURN_COMPLETE:
            self.failed = True
            if result.pending and not args.log_json:
                print_next_steps(args, result)
            if self.journal:  # half a turn is not something to build on
                self.role = self._restored()

    def _long_term(self) -> LongTermMemory:
        if self.role.long_term is None:
            raise ConfigError("This chat has no long-term memory. Give it one with --memory PATH.")
        memory: LongTermMemory = self.role.long_term
        return memory

    def _remember(self, text: str) -> None:
        if not text:
            raise ConfigError("Say what to remember, as in: /remember I live in Chengdu")
        self.tell(f"Remembered, with id {anyio.run(self._long_term().remember, text)}.")

    def _memories(self, words: str) -> None:
        memory = self._long_term()
        found = anyio.run(partial(memory.recall, words, 20) if words else memory.recent)
        say("\n".join(f"{item.id:>4}  {brief(item.text, 200)}" for item in found) or "None.")

    def _forget(self, words: str) -> None:
        memory = self._long_term()
        if words.isdecimal() and len(words) < 18:
            ids = [int(words)]
        else:
            found = anyio.run(memory.recall, words, 50) if words else []
            ids = [item.id for item in found if words.casefold() in item.text.casefold()]
        if len(ids) != 1 or not anyio.run(memory.forget, ids[0]):
            problem = f"{len(ids)} memories have those words" if len(ids) > 1 else "No memory matches"
            raise ConfigError(f"{problem}. /memories lists them, and /forget ID erases one.")
        self.tell("Forgotten. What this session has seen stays in it; /new starts another.")

    def _new(self, _: str) -> None:
        self.print_how_to_continue()
        self.session, self.last_turn = _new_name(), None
        self.role = self._restored()
        self.tell("This is a new session.")


def _new_name() -> str:
    return os.urandom(3).hex()


def _lines(at_terminal: bool) -> Iterator[str]:
    """What the user says. Nothing but answers goes to stdout, unless it is the terminal."""
    editing = at_terminal and sys.stdout.isatty()
    if editing:
        with suppress(ImportError):
            import readline  # noqa: F401  # importing it gives input() editing and history
    said = ""
    while True:
        prompt = "...  " if said else "you> "
        try:
            if at_terminal:
                print(
                    "" if said else "\n",
                    "" if editing else prompt,
                    sep="",
                    end="",
                    file=sys.stderr,
                    flush=True,
                )
            line = input(prompt if editing else "")
        except EOFError:
            break
        except KeyboardInterrupt:
            if not at_terminal:
                raise
            break
        if at_terminal and line.endswith("\\"):
            said += line[:-1] + "\n"
            continue
        line, said = (said + line).strip(), ""
        if line:
            yield line
    if at_terminal:
        say()
