"""Which messages did and did not wake a role, in a team, in a group chat and by handoff."""

from __future__ import annotations

from collections.abc import Iterator

from rolecall.errors import suggest
from rolecall.journal.events import Event, parent_of
from rolecall.messages import USER_REQUIREMENT, Message
from rolecall.observe.why.record import RunRecord, routed_to
from rolecall.observe.why.turns import why_silent
from rolecall.observe.why.wording import abridged, kind_of, quoted, sentence

_VERBS = {"watch": "watches", "watch_all": "waits for all of", "listen": "only listens to"}


class Routing:
    """One role's messages."""

    def __init__(self, run: RunRecord, name: str) -> None:
        self.run, self.name, self.turns = run, name, run.turns_of(name)
        arrivals = run.of_kinds("run_started", "joined")
        teams = {
            parent_of(event.key): event.target
            for event in arrivals
            if event.target["kind"] == "team" and any(role["name"] == name for role in event.target["roles"])
        }
        self.chats = {stage for stage, team in teams.items() if "group_chat" in team}
        self.in_team = bool(teams) and not self.chats  # one in which messages wake those who watch them
        # A role of the same name outside the team, such as a delegate, may watch other things.
        members = (role for team in teams.values() for role in team["roles"] if role["name"] == name)
        self.profile = next(members, run.profiles.get(name, {}))
        # What is published in a run inside the team's, or around it, is not the team's to deliver.
        self.published = [event for event in run.kinds["message"] if event.data.get("stage", "") in teams]

    def subscriptions(self) -> Iterator[str]:
        if self.chats:
            is_chosen = any(event.data.get("speaker") == self.name for event in self.run.kinds["note"])
            yield f"It is in a group chat, and {'was' if is_chosen else 'was never'} chosen to speak."
        if self.in_team:
            lists = {verb: self.profile[key] for key, verb in _VERBS.items()}
            parts = [f"{verb} {', '.join(names)}" for verb, names in lists.items() if names]
            yield f"It {'; it '.join(parts) or 'wakes only when addressed'}."

    def handoffs(self) -> Iterator[str]:
        made = [event for event in self.run.kinds["message"] if "handoff" in event.data]
        senders = [name for name, role in self.run.profiles.items() if self.name in role.get("handoffs", ())]
        if senders and not self.turns and not any(self.name in event.woke for event in made):
            yield f"{', '.join(senders)} can hand the conversation to it, and did not."
        if receivers := self.profile.get("handoffs"):
            yield f"It can hand the conversation to {', '.join(receivers)}."
        if receivers and not self.turns and (holder := self._holder()):
            verb = "had" if any(event.role == holder for event in made) else "has"
            yield f"The user's message went to {holder}, which {verb} the conversation."

    def _holder(self) -> str:
        """The role that got the user's message in this one's place, after a handoff in an earlier run."""
        task = next((event for event in self.run.kinds["message"] if not event.role), None)
        if task is None or task.message.send_to or task.message.cause_by != USER_REQUIREMENT:
            return ""
        woke, first = routed_to(task, "woke"), self.run.events[0].data.get("target", {})
        is_the_way_in = (first.get("kind"), first.get("name")) == ("role", self.name) or (
            self.in_team and USER_REQUIREMENT in self.profile["watch"]
        )
        return woke[0] if is_the_way_in and len(woke) == 1 and self.name not in woke else ""

    def unread(self) -> list[str]:
        read = {each for turn in self.turns for each in turn.news}
        in_mid_turn = (event for event in self.run.kinds["read"] if event.role == self.name)
        read.update(each for event in in_mid_turn for each in event.ids)
        reached = (e for e in self.run.kinds["message"] if self.name in routed_to(e, "woke", "asked"))
        return abridged([e for e in reached if e.message.id not in read], "messages", self._unread_line)

    def _unread_line(self, event: Event) -> str:
        start = f"{quoted(event.message)} reached it in round {event.data.get('round', 0)}"
        return f"{start}, but its turn {'never came' if self.run.end else 'has not come'}."

    def open_join(self) -> Iterator[str]:
        wanted, arrived = self.profile.get("watch_all", ()), set[str]()
        for event in self.published if wanted else ():
            labels = _labels(event.message)
            if self.name in routed_to(event, "joining"):
                arrived |= labels.intersection(wanted)
            elif self.name in routed_to(event, "woke") and self._completed_join(event, arrived):
                arrived = set()
        if not arrived:
            return
        have = ", ".join(label for label in wanted if label in arrived)
        missing = [label for label in wanted if label not in arrived]
        if (
            self.run.events[0].data.get("session") and len(missing) > 1
        ):  # an earlier turn may have brought some
            yield f"Its join is incomplete: this run brought {have}, and not {', '.join(missing)}."
        else:
            yield f"Its join is incomplete: it has {have} and waits for {', '.join(missing)}."
        yield from filter(None, map(self._why_unpublished, missing) if self.turns else ())

    def _completed_join(self, event: Event, arrived: set[str]) -> bool:
        """A message that wakes the role in another way leaves its join as it was."""
        labels, wanted = _labels(event.message), self.profile["watch_all"]
        is_for_join = not labels.isdisjoint(wanted) and labels.isdisjoint(self.profile["watch"])
        return (arrived | labels).issuperset(wanted) or (is_for_join and "handoff" not in event.data)

    def missed(self) -> list[str]:
        """The messages that it watches for or heard, but that did not wake it."""
        lines = map(self._why_missed, self.published if self.in_team else ())
        return abridged(list(filter(None, lines)), "messages")

    def _why_missed(self, event: Event) -> str:
        message, labels = event.message, _labels(event.message)
        if self.name in routed_to(event, "woke", "joining", "asked"):
            return ""
        if self.name in routed_to(event, "heard"):
            return self._why_only_heard(message)
        if labels.isdisjoint((*self.profile["watch"], *self.profile["watch_all"])):
            return ""
        if message.sent_from == self.name:
            return f"{quoted(message)} is its own message, and did not wake it."
        if message.send_to and self.name not in message.send_to:
            return f"{quoted(message)} was addressed to {', '.join(sorted(message.send_to))}, so it never got it."
        if self.run.span_around(event.key, "step_started"):
            return f"{quoted(message)} came from inside a step, and was not delivered to it."
        return f"{quoted(message)} was not delivered to it."

    def _why_only_heard(self, message: Message) -> str:
        if not message.wake:
            return f"{quoted(message)} was sent with wake=False, so it was only remembered."
        if message.send_to or self.turns:
            return ""
        if _labels(message).isdisjoint(self.profile["listen"]):  # a team that collaborates tells all its task
            return f"It was told {quoted(message)}, which did not wake it."
        return f"It heard {quoted(message)}, but listening does not wake a role."

    def never_woken(self) -> Iterator[str]:
        yield from filter(
            None, map(self._why_unpublished, (*self.profile["watch"], *self.profile["watch_all"]))
        )
        kinds = list(dict.fromkeys(kind_of(event.message) for event in self.published))
        yield f"What was published: {', '.join(abridged(kinds, 'kinds')) or 'nothing'}."

    def _why_unpublished(self, label: str) -> str:
        run = self.run
        published = {name for event in self.published for name in _labels(event.message)}
        if label in published:
            return ""
        if any(label in _labels(event.message) for event in run.kinds["message"]):
            return f"Messages of {label} were published only outside its team."
        if any(event.role == label for event in run.kinds["message"]):
            return f"{label} published only under another sender's name."
        if label in run.names:
            return sentence(f"{label} published nothing: {why_silent(run, label)}")
        return f"Nothing caused by {label} was published.{suggest(label, published | {*run.profiles})}"


def _labels(message: Message) -> set[str]:
    return {message.cause_by, message.sent_from, *message.cause_types}
