"""Plans and SOPs for the tests of `why` and of the Plan view. Every model here is scripted."""

import json

from rolecall import SOP, Repeat, Role, Step

# What the events of plans and SOPs have gained since the first release.
_LATER_STEP_FACTS = {"args", "when", "for_each", "repeat", "waits_for", "kind", "roles", "alias"}
_LATER_EVENT_FACTS = {"plan", "when", "skipped_inputs", "tested_by", "loop", "passes", "items", "left_out"}


def as_first_released(events):
    """The events without those later facts."""

    def without(facts, data):
        return {name: value for name, value in data.items() if name not in facts}

    def older(event):
        if event.kind not in ("graph", "step_started", "step_finished"):
            return event
        data = without(_LATER_EVENT_FACTS, event.data)
        if event.kind == "graph":
            data["steps"] = [without(_LATER_STEP_FACTS, step) for step in event.steps]
        return event._replace(data=data)

    return [older(event) for event in events]


def step(id, role, prompt="Work.", **keys):
    return Step(id=id, role=Role(role, llm=keys.pop("llm", None)), prompt=prompt, **keys)


def reviewed(*more, passes=2, **review):
    """Writer drafts until Editor says "good"."""
    again = Repeat(back_to="draft", until="review == 'good'", max=passes)
    steps = [step("draft", "Writer"), step("review", "Editor", "Review ${draft}", repeat=again, **review)]
    return SOP("article", [*steps, *more])


def branches():
    """Only the first step and one item of the last have anything to do."""
    steps = [
        step("draft", "Writer", "Write about ${input}."),
        step("legal", "Lawyer", "Check ${draft}", when="draft == 'libel'"),
        step("appeal", "Judge", "Weigh it.", needs=["legal"], when="draft == 'slander'"),
        step("file", "Clerk", "File ${legal}"),
        step("mail", "Mailer", "Mail ${item}", for_each=[]),
        step("call", "Caller", "Call ${item}", for_each=["Ann"], when="item == 'Bo'"),
        step("thank", "Host", "Thank ${item}", for_each=["Ann", "Bo", "Cy"], when="item == 'Bo'"),
    ]
    return SOP("branches", steps)


def price(fruit: str | int) -> int:
    """Price of one kilogram."""
    return {"apple": 10, "pear": 8}[fruit]


def plan_to_price(fruit, **keys):
    return json.dumps([{"id": "look", "task": "Price it", "tool": "price", "args": {"fruit": fruit}, **keys}])
