"""`rolecall chat`: a session with a role or a team, at the terminal."""

from __future__ import annotations

import argparse
import os
import sys
from collections.abc import Callable
from contextlib import chdir, suppress
from functools import partial
from typing import Any

import anyio

from rolecall import LongTermMemory, Role, Team, read_session
from rolecall.cli import options
from rolecall.cli.ask import add_role, require_model, role_kwargs
from rolecall.cli.execution import command_for, execute, new_display, print_next_steps, stored_meta, summary
from rolecall.cli.old_chats import TURN_COMPLETE, adopt_old_chats, chat_session
from rolecall.cli.stored_runs import absolute, recall_model
from rolecall.cli.targets import Factory
from rolecall.cli.terminal import complain, emit, say, stdout_to_stderr
from rolecall.cli.typed_lines import typed_lines
from rolecall.errors import ConfigError, RolecallError, suggest
from rolecall.journal.connect import open_store
from rolecall.journal.database import NoJournal
from rolecall.journal.recipe import Recipe
from rolecall.journal.store import RunInfo
from rolecall.journal.turns import turns_of
from rolecall.roles.fields import language_of
from rolecall.roles.today import TellDate
from rolecall.runtime.hooks import holds_hooks, hooks_attribute
from rolecall.runtime.options import RunOptions
from rolecall.runtime.result import scrubber_of
from rolecall.runtime.runner import start
from rolecall.runtime.sessions.snapshot import drop_summarised
from rolecall.runtime.target import target_of
from rolecall.specs import TARGET_HELP
from rolecall.text import brief

_ASSISTANT = "rolecall.cli.ask:assistant"
_CHAT_ROLE = f"{__name__}:chat_role"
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
    parser.add_argument("target", nargs="?", help=f"a Role or Team (default: an assistant): {TARGET_HELP}")
    add = parser.add_argument_group("memory").add_argument
    add("--session", metavar="NAME", help="the conversation to begin or continue (default: a new one)")
    add("--namespace", metavar="NAME", help='whose memories and sessions these are (default: "default")')
    add(
        "--memory",
        metavar="PATH",
        help=f"long-term memory: a path or Postgres URL (default: {_DEFAULT_MEMORY})",
    )
    add("--no-memory", dest="memory", action="store_const", const="", help="no long-term memory")
    about = f"summarise the history beyond N tokens (default: the role's own, or {_MEMORY_TOKENS})"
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
    for line in typed_lines(chat.at_terminal):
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
) -> Role | Team:
    """Stored runs name this function. `memory` None is the role's own or the default, and "" is none.

    The roles of a team get no default memory, since its tools would change what each of them does.
    """
    built = await Factory(target, kwargs, fresh=True).build()
    if not isinstance(built, Role | Team):
        raise ConfigError(f"{target} is not a Role or a Team, so it cannot chat. Use `rolecall run` for it.")
    for role in _roles_of(built):
        role.memory_tokens = memory_tokens or role.memory_tokens or _MEMORY_TOKENS
        if memory == "":
            role.long_term = None
        elif memory or (role is built and role.long_term is None):
            role.long_term = LongTermMemory(memory or _DEFAULT_MEMORY, namespace or "default")
        elif namespace and role.long_term:
            role.long_term = role.long_term.within(namespace)
        if not role.long_term:  # one that has a memory is told the date anyway
            _tell_the_date(role)
    return built


def _tell_the_date(role: Role) -> None:
    """Unless the role's class has a `hooks` of its own, which means something else."""
    has_own = "hooks" in type(role).model_fields or hasattr(type(role), "hooks")
    if not has_own or holds_hooks(role.hooks):
        role.hooks = [*hooks_attribute(role.hooks), TellDate(role.name, language_of(role))]


def _roles_of(target: Role | Team) -> list[Role]:
    """With those that a role can hand the conversation to."""
    return [part.owner for part in target_of(target).parts().values() if isinstance(part.owner, Role)]


class _Chat:
    def __init__(self, args: argparse.Namespace) -> None:
        self.args, self.journal = args, "" if args.no_journal else absolute(options.journal_of(args))
        self.at_terminal, self.failed = sys.stdin.isatty(), False
        self.name = args.session or _new_name()
        self.earlier = self._latest_turn() if args.session else None
        self.has_turns = self.earlier is not None
        recipe = self.earlier.meta.get("recipe") if self.earlier else None
        if self.earlier and not (recipe or args.target):
            raise ConfigError(f'Session "{self.name}" was begun from Python. Name its target: file.py:name.')
        self.setup = self._setup(recipe)
        if self.earlier and recipe:
            if os.path.isdir(recipe["cwd"]) and not (args.target or args.memory or args.tools or args.mcp):
                os.chdir(recipe["cwd"])  # where its paths start from
            recall_model(args, self.earlier.meta)
        if "target" not in self.setup:
            require_model(args)
        self.llm = options.llm_of(args)
        self.target = self._build()

    @property
    def session(self) -> str:
        return chat_session(self.args.namespace or "default", self.name)

    def _latest_turn(self) -> RunInfo | None:
        with suppress(NoJournal), open_store(self.journal, create=False) as store:
            if not any(turns_of(store, self.session)):
                adopt_old_chats(store, self.session)
            return next((t.run for t in turns_of(store, self.session) if t.run and t.run.events), None)
        return None

    def _setup(self, recipe: dict[str, Any] | None) -> dict[str, Any]:
        """The keywords of `chat_role`: those stored with the session, overridden by the flags."""
        args, setup = self.args, dict(recipe["kwargs"]) if recipe else {}
        if recipe and recipe["factory"] != _CHAT_ROLE:  # `rolecall run` or `ask` took the latest turn
            setup = {"kwargs": setup} | (
                {} if recipe["factory"] == _ASSISTANT else {"target": recipe["factory"]}
            )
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

    def _build(self) -> Role | Team:
        Factory(self.setup.get("target", _ASSISTANT))  # a file's own code may start an event loop
        with stdout_to_stderr():
            return anyio.run(partial(chat_role, **self.setup))

    def tell(self, text: str) -> None:
        if not (self.args.quiet or self.args.log_json):
            say(text, "dim")

    def greet(self) -> None:
        if self.at_terminal:
            self.tell(f"Chatting with {self.target.name}. /help lists the commands, and Ctrl-D leaves.")
            said = (
                anyio.run(partial(read_session, self.session, journal=self.journal)) if self.earlier else []
            )
            for message in [message for message in said if not message.send_to][-4:]:
                self.tell(f"  {message.sent_from or 'you'}: {brief(message.content, 200)}")
        if self.earlier and self.earlier.status == "paused":
            self.tell(
                "The last turn waits for an answer, and a new message will close it. To answer it first: "
                + command_for(self.args, "resume", self.earlier.run_id)
            )

    def print_how_to_continue(self) -> None:
        if self.has_turns:
            words = ["--namespace", self.args.namespace] if self.args.namespace else []
            self.tell(f"To go on: {command_for(self.args, 'chat', '--session', self.name, *words)}")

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
        meta, given = stored_meta(args, Recipe(_CHAT_ROLE, setup)), RunOptions(llm=self.llm)
        if self.journal:
            given |= {"journal": self.journal, "session": self.session, "interrupt": True}
        else:
            drop_summarised(target_of(self.target).parts().values())

        async def target() -> Role | Team:
            return self.target

        job, display = partial(start, task=text, meta=meta), new_display(args, {}, hide=("task",))
        outcome = execute(args, target, job, display, **given)
        result, self.has_turns = outcome.result, bool(self.journal)
        is_complete = result.stop in (*TURN_COMPLETE, "max_rounds")
        if is_complete and result.answer is not None:
            emit(scrubber_of(result)(result.answer))
        if outcome.error:
            complain(outcome.error, args)
        if not result.ok and not args.log_json:
            say(summary(result, bool(self.journal)), "yellow")
        if not is_complete:
            self.failed = True
            if (result.pending or result.waits) and not args.log_json:
                print_next_steps(args, result)

    def _long_term(self) -> LongTermMemory:
        memories: list[LongTermMemory] = [role.long_term for role in _roles_of(self.target) if role.long_term]
        if not memories:
            raise ConfigError("This chat has no long-term memory. Give it one with --memory PATH.")
        return memories[0]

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
        self.name, self.has_turns, self.target = _new_name(), False, self._build()
        self.tell("This is a new session.")


def _new_name() -> str:
    return os.urandom(3).hex()
