"""Why a role did or did not act, in plain words. It reads only events, so it serves stored runs too."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

from rolecall.errors import suggest
from rolecall.journal.events import Event, in_force, is_under
from rolecall.messages import USER_REQUIREMENT, Message
from rolecall.text import brief, printable

_MAX_LINES = 6  # lines of one kind
_LIMIT_FIELDS = {"timeout": ("max_seconds",), "budget": ("max_tokens", "max_cost")}


def role_names(events: list[Event]) -> list[str]:
    """The roles that a run began with, and any that turned up in it."""
    names = list(_profiles(events))
    for event in events:
        names += [event.role, *recipients(event)]
        if event.kind == "graph":
            names += [step.get("role") for step in event.steps]
    return list(dict.fromkeys(filter(None, names)))


def recipients(event: Event) -> list[str]:
    """The roles that a message reached, in any way. Other events have none."""
    return [name for how in ("woke", "joining", "heard", "asked") for name in _routed_to(event, how)]


def limit_fields(stop: str) -> tuple[str, ...]:
    """The fields of `Limits` that can end a run with this stop reason."""
    return _LIMIT_FIELDS.get(stop, (stop,))


def no_such_role(name: str, known: list[str]) -> str:
    return f'This run has no role "{name}".{suggest(name, known)} Roles here: {", ".join(known) or "none"}.'


def explain(events: list[Event], role_name: str) -> str:
    """A sentence on whether the role acted, and then a line for each reason."""
    events = in_force(events)
    names = role_names(events)
    if role_name not in names:
        return printable(no_such_role(role_name, names))
    return printable("\n".join(_RoleHistory(events, role_name).lines()))


class _RoleHistory:
    """One role's part in a run."""

    def __init__(self, events: list[Event], name: str) -> None:
        self.events, self.name = events, name
        self.profiles = _profiles(events)
        self.profile = self.profiles.get(name, {})
        self.messages = [event for event in events if event.kind == "message"]
        self.by_id = {event.message.id: event for event in self.messages}
        self.turns = [event for event in events if event.kind == "turn_started" and event.role == name]
        self.ends = {event.key: event for event in events if event.kind == "turn_finished"}
        self.troubles = [e for e in events if e.kind in ("cut_short", "error") and e.role == name]
        self.steps = {
            (graph.name, step["id"]): step
            for graph in events
            if graph.kind == "graph"
            for step in graph.steps
        }
        self.step_events = {(e.graph, e.step): e for e in events if "step" in e.data and "graph" in e.data}
        self.own_steps = [key for key, step in self.steps.items() if step.get("role") == name]
        targets = (e.target for e in events if e.kind in ("run_started", "joined"))
        teams = [t for t in targets if t["kind"] == "team" and name in (r["name"] for r in t["roles"])]
        self.in_chat = any("group_chat" in team for team in teams)
        self.in_team = bool(teams) and not self.in_chat  # one in which messages wake those who watch them

    def lines(self) -> Iterator[str]:
        count = len(self.turns)
        worked = any(event.role == self.name for event in self.events) or any(
            self._status(key) in ("done", "failed") for key in self.own_steps
        )
        if count:
            yield f"{self.name} took {count} turn{'s' * (count != 1)}."
        else:
            yield f"{self.name} {'acted' if worked else 'did not act'}."
        reasons = [
            *self._subscriptions(),
            *self._handoffs(),
            *_abridged(map(self._turn, self.turns), "turns"),
            *_abridged(map(self._step, self.own_steps), "steps"),
            *self._unread(),
            *self._open_join(),
            *_abridged(self._missed_messages(), "messages"),
            *(() if count else self._why_never_woken()),
            *self._ending(),
        ]
        yield from (f"- {reason}" for reason in reasons)

    def _subscriptions(self) -> Iterator[str]:
        if self.in_chat:
            yield f"It is in a group chat, and {'was' if self.turns else 'was never'} chosen to speak."
        if self.in_team:
            verbs = {"watch": "watches", "watch_all": "waits for all of", "listen": "only listens to"}
            parts = [
                f"{verb} {', '.join(self.profile[key])}" for key, verb in verbs.items() if self.profile[key]
            ]
            yield f"It {'; it '.join(parts) or 'wakes only when addressed'}."

    def _handoffs(self) -> Iterator[str]:
        senders = [
            name for name, profile in self.profiles.items() if self.name in profile.get("handoffs", ())
        ]
        if senders and not self.turns:
            yield f"{', '.join(senders)} can hand the conversation to it, and did not."
        if receivers := self.profile.get("handoffs"):
            yield f"It can hand the conversation to {', '.join(receivers)}."
        task = next((event for event in self.messages if not event.role), None)
        holders = _routed_to(task, "woke") if task and receivers and not self.turns else []
        if len(holders) == 1 and self.name not in holders:
            yield f"The user's message went to {holders[0]}, which has the conversation."

    def _turn(self, turn: Event) -> str:
        news = [self.by_id[each] for each in turn.news if each in self.by_id]
        asked = any(self.name in _routed_to(event, "asked") for event in news)
        cause = ", ".join(_shown(event.message) for event in news[:3]) + ", and more" * (len(news) > 3)
        start = f"was {'asked' if asked else 'woken by'} {cause}" if news else "was given work directly"
        if handoff := next((event for event in news if "handoff" in event.data), None):
            start = f"was handed the conversation by {handoff.role}"
        end = self.ends.get(turn.key)
        outcome = [_trouble(event) for event in self.troubles if is_under(event.key, turn.key)][-1:]
        if end is None:
            outcome.append("the turn did not finish")
        elif (reply := self.by_id.get(end.reply)) and "handoff" in reply.data:
            outcome.append(f"it handed the conversation to {reply.woke[0]}")
        elif reply:
            outcome.append(f'it said "{brief(reply.message.content, 50)}"')
        elif not outcome:
            outcome.append("it ended the turn without a message")
        return f"In {turn.key} it {start}; {'; '.join(outcome)}."

    def _status(self, key: tuple[str, str]) -> str:
        event = self.step_events.get(key)
        if event is None:
            return "never started"
        return str(event.data.get("status", "failed" if event.kind == "error" else "unfinished"))

    def _step(self, key: tuple[str, str]) -> str:
        status, event = self._status(key), self.step_events.get(key)
        text = f"Its step {key[1]} {'' if status in ('failed', 'never started') else 'is '}{status}"
        needs = {need: self._status((key[0], need)) for need in self.steps[key].get("needs", ())}
        if status != "done" and (unmet := [f"{n} ({s})" for n, s in needs.items() if s != "done"]):
            return f"{text}: it needs {', '.join(unmet)}."
        detail = event and status != "done" and brief(event.data.get("text") or "", 200).rstrip(".")
        detail = detail or (status == "skipped" and "its `when` did not hold")
        return f"{text}: {detail}." if detail else f"{text}."

    def _unread(self) -> Iterator[str]:
        read = {each for turn in self.turns for each in turn.news}
        waiting = [
            event
            for event in self.messages
            if self.name in (*_routed_to(event, "woke"), *_routed_to(event, "asked"))
            and event.message.id not in read
        ]
        for event in waiting[:_MAX_LINES]:
            yield f"{_shown(event.message)} reached it in round {event.round}, but its turn never came."

    def _open_join(self) -> Iterator[str]:
        wanted, arrived = self.profile.get("watch_all", ()), set[str]()
        for event in self.messages if wanted else ():
            if self.name in (*_routed_to(event, "joining"), *_routed_to(event, "woke")):
                arrived |= _labels(event.message).intersection(wanted)
                if len(arrived) == len(set(wanted)):
                    arrived = set()
        if arrived:
            have, missing = ([name for name in wanted if (name in arrived) is got] for got in (True, False))
            yield f"Its join is incomplete: it has {', '.join(have)} and waits for {', '.join(missing)}."
            yield from filter(None, map(self._why_unpublished, missing) if self.turns else ())

    def _missed_messages(self) -> Iterator[str]:
        """The messages that it watches for or heard, but that did not wake it."""
        wanted = {*self.profile.get("watch", ()), *self.profile.get("watch_all", ())}
        for event in self.messages if self.in_team else ():
            message, shown = event.message, _shown(event.message)
            if any(self.name in _routed_to(event, how) for how in ("woke", "joining", "asked")):
                continue
            if self.name in _routed_to(event, "heard"):
                if not message.wake:
                    yield f"{shown} was sent with wake=False, so it was only remembered."
                elif not message.send_to and not self.turns:
                    yield f"It heard {shown}, but listening does not wake a role."
            elif wanted.isdisjoint(_labels(message)):
                continue
            elif message.sent_from == self.name:
                yield f"{shown} is its own message, which does not wake it."
            elif message.send_to:
                yield f"{shown} was addressed to {', '.join(sorted(message.send_to))}, so it never got it."

    def _why_never_woken(self) -> Iterator[str]:
        if self.in_team:
            yield from filter(
                None, map(self._why_unpublished, (*self.profile["watch"], *self.profile["watch_all"]))
            )
            kinds = list(dict.fromkeys(_kind(event.message) for event in self.messages))
            yield f"What was published: {', '.join(_abridged(kinds, 'kinds')) or 'nothing'}."
        elif not self.own_steps and self.steps:
            yield "No step is given to it."

    def _why_unpublished(self, label: str) -> str:
        published = {name for event in self.messages for name in _labels(event.message)}
        if label in published:
            return ""
        if label not in self.profiles:
            return f"Nothing caused by {label} was published.{suggest(label, published | {*self.profiles})}"
        theirs = [event for event in self.events if event.role == label]
        trouble = next((_trouble(e) for e in reversed(theirs) if e.kind in ("cut_short", "error")), "")
        return (
            f"{label} published nothing: {trouble or ('it stayed silent' if theirs else 'it never acted')}."
        )

    def _ending(self) -> Iterator[str]:
        marks = [
            event for event in self.events if event.kind in ("run_started", "run_resumed", "run_finished")
        ]
        for last in (event for event in self.messages if "ends" in event.data):
            yield f"{_shown(last.message)} ended the team's work."
        if marks and marks[-1].kind != "run_finished":
            yield "The run has not ended."
        elif marks and marks[-1].data.get("early"):
            end, limits = marks[-1], {k: v for e in marks for k, v in e.data.get("limits", {}).items()}
            text = f"The run stopped early: {end.stop}"
            if named := [f"{n}={limits[n]}" for n in limit_fields(end.stop) if limits.get(n) is not None]:
                text += f" ({', '.join(named)})"
            details = [
                end.data.get("error"),
                *(f"waiting for an answer to: {q['text']}" for q in end.pending),
            ]
            yield "; ".join([text, *(brief(each, 200).rstrip(".") for each in details if each)]) + "."


def _profiles(events: list[Event]) -> dict[str, dict[str, Any]]:
    targets = (event.target for event in reversed(events) if event.kind in ("run_started", "joined"))
    return {role["name"]: role for target in targets for role in target.get("roles", ())}


def _routed_to(event: Event, how: str) -> list[str]:
    return event.data.get(how, []) if event.kind == "message" else []


def _labels(message: Message) -> set[str]:
    return {message.cause_by, message.sent_from, *message.cause_types}


def _kind(message: Message) -> str:
    sender = message.sent_from or ("the user" if message.cause_by == USER_REQUIREMENT else "outside any role")
    return f"{message.cause_by} from {sender}"


def _shown(message: Message) -> str:
    return f'"{brief(message.content, 50)}" ({_kind(message)})'


def _trouble(event: Event) -> str:
    text = brief(event.data.get("text") or "", 200).rstrip(".")
    if event.kind == "error" or event.reason == "error":
        return f"it failed ({text})"
    return f"it was cut short by {event.reason}" + (f" ({text})" if text else "")


def _abridged(lines: Iterable[str], what: str) -> list[str]:
    """The lines, with the middle ones left out if there are many."""
    every, half = list(lines), _MAX_LINES // 2
    if len(every) <= _MAX_LINES + 1:
        return every
    return [*every[:half], f"({len(every) - _MAX_LINES} more {what})", *every[-half:]]
