"""What is allowed in an SOP, and is most likely a mistake."""

from __future__ import annotations

from collections.abc import Iterator
from graphlib import TopologicalSorter

from rolecall.graph.shape import Node, Shape, reachable
from rolecall.sops.checks import Checked, Resolved
from rolecall.sops.definition import SOPDefinition


def warnings_for(sop: SOPDefinition) -> Iterator[str]:
    checked = sop.__checked__
    shape = Shape(checked.nodes)
    for node in checked.nodes:
        item = checked.steps[node.id]
        if item.step.sop is not None:
            yield from (f'In step "{node.id}": {text}' for text in warnings_for(item.step.sop))
        # An approval that is refused on the last pass fails by itself.
        if (
            not (node.loop and node.loop.until)
            or node.loop.fails
            or (item.step.approve and not _has_until(item))
        ):
            continue
        if exposed := [
            f'"{step}"' for step in _unguarded(checked, shape, node) if _acts(checked.steps[step])
        ]:
            yield (
                f'Warning: the loop at step "{node.id}" may run out with {node.loop.until.text} still false, and then '
                f"{', '.join(exposed)} would go ahead. Give the loop on_max: fail, or test for that in a when."
            )


def _has_until(item: Resolved) -> bool:
    return item.step.repeat is not None and item.step.repeat.until is not None


def _acts(item: Resolved) -> bool:
    inner = item.step.sop.__checked__.steps.values() if item.step.sop is not None else ()
    return item.step.tool is not None or item.step.approve is not None or any(map(_acts, inner))


def _unguarded(checked: Checked, shape: Shape, last: Node) -> Iterator[str]:
    """The steps after a loop that run however it has ended."""
    assert last.loop and last.loop.until
    judged = {last.id, *(path[0] for path in last.loop.until.references)}
    after = reachable(shape.dependents, [last.id]) - {last.id}
    nodes, tested, stopped = {node.id: node for node in checked.nodes}, set[str](), set[str]()
    for step in (step for step in TopologicalSorter(shape.needs).static_order() if step in after):
        node = nodes[step]
        if node.when:
            is_tested = any(path[0] in judged or path[0] in tested for path in node.when.references)
        else:  # it is skipped if all that it works on is
            is_tested = bool(node.uses) and tested.issuperset(node.uses)
        if not stopped.isdisjoint(shape.needs[step]) or (
            is_tested and checked.steps[step].step.fail is not None
        ):
            stopped.add(step)
        elif is_tested:
            tested.add(step)
        else:
            yield step
