"""What began a role's turn, and how it ended."""

from __future__ import annotations

from rolecall.journal.events import Event, parent_of
from rolecall.observe.why.record import RunRecord, routed_to
from rolecall.observe.why.stops import why_unfinished
from rolecall.observe.why.wording import counted, quoted, sentence, trouble
from rolecall.text import brief


def turn_line(run: RunRecord, turn: Event, *, in_chat: bool) -> str:
    return sentence(f"In {turn.key} it {_beginning(run, turn, in_chat)}; {'; '.join(_outcome(run, turn))}")


def why_silent(run: RunRecord, role: str) -> str:
    """A clause on a role that published nothing."""
    turns = run.turns_of(role)
    if not turns:
        return "it took no turn" if role in run.actors else "it never acted"
    for turn in reversed(turns):
        if turn.key not in run.turn_ends:
            return why_unfinished(run, turn.key, turn)
        if cuts := _cuts(run, turn):
            return cuts[0]
    return "it stayed silent"


def _beginning(run: RunRecord, turn: Event, in_chat: bool) -> str:
    news = [run.messages[each] for each in turn.news if each in run.messages]
    shown = ", ".join(quoted(event.message) for event in news[:3]) + ", and more" * (len(news) > 3)
    # A role in a group chat also hears the handoffs and questions that are for others.
    if handoff := next((e for e in news if "handoff" in e.data and turn.role in e.woke), None):
        return f"was handed the conversation by {handoff.role}"
    if any(turn.role in routed_to(event, "asked") for event in news):
        return f"was asked {shown}"
    if step := _step_of(run, turn):
        return f"was given the step {step.step}"
    if not news:
        return "was given work directly"
    is_woken = any(turn.role in routed_to(event, "woke") for event in news)
    return f"was chosen to speak after {shown}" if in_chat and not is_woken else f"was woken by {shown}"


def _step_of(run: RunRecord, turn: Event) -> Event | None:
    """The step that a turn carries out. That of a delegate only lies inside one."""
    step = run.spans.get(parent_of(turn.key))
    return step if step and step.kind == "step_started" else None


def _outcome(run: RunRecord, turn: Event) -> list[str]:
    end, cuts = run.turn_ends.get(turn.key), _cuts(run, turn)
    if end is None:
        return [*cuts, why_unfinished(run, turn.key, turn)]
    reply = run.messages.get(end.reply)
    if reply and "handoff" in reply.data:
        return [*cuts, f"it handed the conversation to {reply.woke[0]}"]
    if reply:
        return [*cuts, f'it said "{brief(reply.message.content, 50)}"']
    if end.reply:  # as in a step of the role's own plan
        return [*cuts, "it gave an answer that was not published"]
    if sent := run.in_turn((event for event in run.kinds["message"] if event.role == turn.role), turn):
        return [*cuts, f"it sent {counted(len(sent), 'message')}, and ended the turn without an answer"]
    return cuts or ["it ended the turn without a message"]


def _cuts(run: RunRecord, turn: Event) -> list[str]:
    """The last thing that cut a turn short, if any did. A block stops the whole run, and is told as a failure."""
    cuts = (
        event for event in run.kinds["cut_short"] if event.role == turn.role and event.reason != "blocked"
    )
    return [trouble(event) for event in run.in_turn(cuts, turn)[-1:]]
