"""What is allowed in an SOP, and is most likely a mistake."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from graphlib import TopologicalSorter

from rolecall.graph.conditions import Condition
from rolecall.graph.references import StepError
from rolecall.graph.shape import Loop, Node, Shape, reachable
from rolecall.sops.checks import Checked, Resolved
from rolecall.sops.definition import SOPDefinition

_TIMED_OUT = ("timed_out",)


def warnings_for(sop: SOPDefinition) -> Iterator[str]:
    checked = sop.__checked__
    shape = Shape(checked.nodes)
    for node in checked.nodes:
        item = checked.steps[node.id]
        if item.step.sop is not None:
            yield from (f'In step "{node.id}": {text}' for text in warnings_for(item.step.sop))
        yield from _approval_warnings(checked, shape, node)
        yield from _refusal_warnings(checked, shape, node)
        yield from _loop_warnings(checked, shape, node)
        yield from _truth_warnings(checked, node)


def _approval_warnings(checked: Checked, shape: Shape, node: Node) -> Iterator[str]:
    if not _ends_in_approval(checked.steps[node.id]):
        return
    if not shape.dependents[node.id]:
        # An approval that comes after all other steps is the SOP's verdict, and has nothing to hold back.
        before = reachable(shape.needs, [node.id])
        if others := [f'"{step}"' for step in shape.needs if step not in before]:
            yield (
                f'Warning: no step waits for the approval at "{node.id}", so {", ".join(others)} would go ahead '
                f"even if the person refuses. Give the steps that must wait needs: [{node.id}]."
            )
    elif node.continues and not node.loop and (exposed := _exposed(checked, shape, node)):
        yield (
            f'Warning: {exposed} would go ahead even if the person refuses at "{node.id}". '
            "Drop its on_error: continue, or test for that in a when."
        )


def _refusal_warnings(checked: Checked, shape: Shape, node: Node) -> Iterator[str]:
    """Once a `when` deals with a refusal the run goes on, and so do the steps behind those that are skipped."""
    item = checked.steps[node.id]
    if item.step.approve is not None and not node.continues and _is_refusal_handled(checked, node.id):
        going_on = {each.id for each in checked.nodes if each.fields_tested(node.id)}
        exposed = _exposed(checked, shape, node, blocked=set(shape.dependents[node.id]) - going_on)
    elif _finishes_after_a_refusal(item):
        exposed = _exposed(checked, shape, node)
    else:
        return
    if exposed:
        yield (
            f'Warning: {exposed} would go ahead even if the person refuses at "{node.id}". '
            "Test for the approval in a when, or stop with a fail step."
        )


def _is_refusal_handled(checked: Checked, step: str) -> bool:
    return any(field != _TIMED_OUT for node in checked.nodes for field in node.fields_tested(step))


def _finishes_after_a_refusal(item: Resolved) -> bool:
    """Whether a step is a nested SOP that deals with a refusal, and has no `fail` step to pass that on."""
    if item.step.sop is None:
        return False
    inner = item.step.sop.__checked__
    return all(each.step.fail is None for each in inner.steps.values()) and any(
        (each.step.approve is not None and _is_refusal_handled(inner, step))
        or _finishes_after_a_refusal(each)
        for step, each in inner.steps.items()
    )


def _truth_warnings(checked: Checked, node: Node) -> Iterator[str]:
    if not (node.when and _acts(checked.steps[node.id])):
        return
    for name in dict.fromkeys(path[0] for path in node.when.tested_as_true if len(path) == 1):
        if name in checked.steps and _may_say_no_and_be_true(checked.steps[name]):
            yield (
                f'Warning: the when of "{node.id}" reads the whole result of "{name}" as true or false, and almost '
                "any text, list or mapping is true, even one that says no. Use output: bool, or test a field."
            )


def _may_say_no_and_be_true(item: Resolved) -> bool:
    """What a tool or an Action returns is the program's own affair."""
    step = item.step
    if step.tool is not None or step.action is not None:
        return False
    is_yes_or_no = item.output is bool or _ends_in_approval(item)
    return step.for_each is not None or not is_yes_or_no


def _ends_in_approval(item: Resolved) -> bool:
    """Whether a step is an approval, or a nested SOP with one that none of its own steps waits for."""
    if item.step.sop is None:
        return item.step.approve is not None
    inner = item.step.sop.__checked__
    dependents = Shape(inner.nodes).dependents
    return any(_ends_in_approval(each) for step, each in inner.steps.items() if not dependents[step])


def _loop_warnings(checked: Checked, shape: Shape, node: Node) -> Iterator[str]:
    loops = list(_loops_that_let_through(node, checked.steps[node.id]))
    if loops and (exposed := _exposed(checked, shape, node)):
        name, loop = loops[0]
        mend = "Drop its on_error: continue" if loop.fails else "Give the loop on_max: fail"
        yield (
            f'Warning: the loop at step "{name}" may run out with {loop.until and loop.until.text} still false, '
            f"and then {exposed} would go ahead. {mend}, or test for that in a when."
        )


def _exposed(checked: Checked, shape: Shape, node: Node, blocked: Collection[str] = ()) -> str:
    """The tools and approvals that follow a step however it has ended, listed for a message."""
    steps = _unguarded(checked, shape, node, blocked)
    return ", ".join(f'"{step}"' for step in steps if _acts(checked.steps[step]))


def _loops_that_let_through(node: Node, item: Resolved) -> Iterator[tuple[str, Loop]]:
    """A step's own loop, and those nested in it, that can run out without failing it."""
    # A loop around an approval needs no `until`, and then fails by itself if the last pass is refused.
    if node.loop and item.step.repeat and item.step.repeat.until and (node.continues or not node.loop.fails):
        yield node.id, node.loop
    if item.step.sop is not None:
        inner = item.step.sop.__checked__
        shape = Shape(inner.nodes)
        for each in inner.nodes:
            after = reachable(shape.dependents, [each.id])
            if not any(inner.steps[step].step.fail is not None for step in after):
                found = _loops_that_let_through(each, inner.steps[each.id])
                yield from ((f"{node.id}/{name}", loop) for name, loop in found)


def _acts(item: Resolved) -> bool:
    inner = item.step.sop.__checked__.steps.values() if item.step.sop is not None else ()
    return item.step.tool is not None or item.step.approve is not None or any(map(_acts, inner))


def _holds_unless_timed_out(when: Condition, step: str) -> bool:
    """As `not step.timed_out` does, which lets a refusal through."""
    if set(when.references) != {(step, *_TIMED_OUT)}:
        return False
    try:
        return when.holds({step: {"timed_out": False}})
    except StepError:
        return False


def _unguarded(checked: Checked, shape: Shape, last: Node, blocked: Collection[str]) -> Iterator[str]:
    """The steps after a step or its loop that run however it has ended, unless they are or follow `blocked` ones."""
    until = last.loop.until if last.loop else None
    judged = {last.id, *(path[0] for path in (until.references if until else ()))}
    after = reachable(shape.dependents, [last.id]) - {last.id}
    nodes, tested, stopped = {node.id: node for node in checked.nodes}, set[str](), set[str]()
    for step in (step for step in TopologicalSorter(shape.needs).static_order() if step in after):
        node = nodes[step]
        if node.when and _holds_unless_timed_out(node.when, last.id):
            is_tested = False
        elif node.when:
            is_tested = any(path[0] in judged or path[0] in tested for path in node.when.references)
        else:  # it is skipped if all that it works on is
            is_tested = bool(node.uses) and tested.issuperset(node.uses)
        fails = is_tested and checked.steps[step].step.fail is not None
        if fails or step in blocked or not stopped.isdisjoint(shape.needs[step]):
            stopped.add(step)
        elif is_tested:
            tested.add(step)
        else:
            yield step
