"""When an SOP fails, takes back its finished steps, the latest first. The undos run as a graph of their own."""

from __future__ import annotations

from collections import Counter
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass

from rolecall.errors import describe
from rolecall.graph.executor import GraphRun
from rolecall.graph.results import StepResult, Unrecoverable
from rolecall.graph.shape import Node
from rolecall.journal.events import UNDO
from rolecall.runtime.actor import Guard
from rolecall.runtime.scope import current_scope


class UndoFailed(Unrecoverable):
    """An undo raised, timed out or was refused, so the undoing has stopped."""


@dataclass(frozen=True)
class Undo:
    """`step` is as a result names it, such as `book[2]`. `guards` are those that the step itself was under."""

    step: str
    tool: str
    guards: tuple[Guard, ...]
    call: Callable[[], Awaitable[StepResult]]


class Undos:
    """Those of one run of an SOP, by the key of the step or item that left them."""

    def __init__(self) -> None:
        self._by_key: dict[str, list[Undo]] = {}

    def add(self, undos: Sequence[Undo], key: str) -> None:
        if undos:
            self._by_key.setdefault(key, []).extend(undos)

    def take(self, finish_order: Sequence[str]) -> list[Undo]:
        """All of them, in the order in which their steps ended. That order is recorded, so a resume has it too."""
        by_key, self._by_key = self._by_key, {}
        keys = dict.fromkeys([*finish_order, *sorted(by_key)]) if by_key else {}
        return [undo for key in keys for undo in by_key.get(key, ())]


async def undo_all(sop: str, within: str, undos: Sequence[Undo], why: str, *, only_list: bool) -> None:
    """Raises `UndoFailed` at the first that fails. With `only_list`, a nested SOP's undo has done so already.

    `within` is the path of steps that leads to a nested SOP, such as "trip/".
    """
    by_name = dict(reversed(_numbered(undos).items()))
    names = list(by_name)
    nodes = [Node(name, tuple(names[max(at - 1, 0) : at])) for at, name in enumerate(names)]
    steps = [
        {
            "id": n.id,
            "task": f"Undo {n.id}",
            "needs": list(n.needs),
            "role": None,
            "tool": by_name[n.id].tool,
            "kind": "tool",
        }
        for n in nodes
    ]

    async def perform(node: Node) -> StepResult:
        current_scope().guards = by_name[node.id].guards
        return await by_name[node.id].call()

    graph, outer, problem = GraphRun(f"{sop} {UNDO}", nodes, perform, {}), current_scope(), None
    with outer.branch(outer.key_of(UNDO)) as scope:
        scope.note("graph", name=graph.name, source="sop", version=0, steps=steps, undoes=sop, within=within)
        if only_list:
            return
        try:
            await graph.run()
        except Exception as error:
            problem = error
    done = [name for name in names if graph.status.get(name) == "done"]
    if left := names[len(done) :]:
        cause = describe(problem) if problem else graph.failures[left[0]].text
        raise UndoFailed(
            f'{why} Then the undo of "{left[0]}" failed: {cause.rstrip(".")}. '
            f"Undone: {', '.join(done) or 'nothing'}. Not undone: {', '.join(left)}."
        ) from problem
    outer.note("note", text=f"Undone: {', '.join(done)}.")


def _numbered(undos: Sequence[Undo]) -> dict[str, Undo]:
    """A step that a loop has repeated is undone once for each pass, and its later passes are named `book#2`."""
    seen, named = Counter[str](), {}
    for undo in undos:
        seen[undo.step] += 1
        named[undo.step if seen[undo.step] == 1 else f"{undo.step}#{seen[undo.step]}"] = undo
    return named
