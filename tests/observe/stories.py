"""Plans and SOPs for the tests of `why` and of the Plan view. Every model here is scripted."""

import json

from rolecall import SOP, Repeat, Role, Step, tool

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


def book(what: str = "room") -> str:
    return what


def cancel(booking: str) -> None:
    if booking == "stuck":
        raise ValueError("The desk is closed")


def booking(id, role, what="room", undo=cancel, **keys):
    return Step(id=id, role=Role(role), tool=book, args={"what": what}, undo=undo, **keys)


def trip(*seats, asks=False):
    """Books a room and then the seats, and fails. The undo of a seat called "stuck" raises."""
    undo = tool(cancel, approval=asks)
    steps = [
        booking("room", "Host"),
        booking("seats", "Agent", "${item}", undo, for_each=list(seats), needs=["room"]),
        Step(id="check", role=Role("Judge"), fail="No visa for ${input}", needs=["seats"]),
        step("pack", "Packer", needs=["check"]),
    ]
    return SOP("trip", steps, max_concurrency=1)


def nested_trip():
    """The first inner SOP is undone by the outer one, for each item. The second fails and undoes itself."""
    stay = SOP("stay", [booking("room", "Host")])
    drive = SOP("drive", [booking("car", "Driver"), Step(id="fuel", fail="No fuel", needs=["car"])])
    steps = [Step(id="stay", sop=stay, for_each=["a", "b"]), Step(id="drive", sop=drive, needs=["stay"])]
    return SOP("trip", steps)


def never_good():
    """Its loop runs out and fails, so both drafts are undone."""
    again = Repeat(back_to="draft", until="review == 'good'", max=2, on_max="fail")
    review = step("review", "Editor", "Review ${draft}", repeat=again)
    return SOP(
        "article", [step("draft", "Writer", undo=cancel), review, step("print", "Printer", "${draft}")]
    )


def escalating():
    steps = [
        Step(id="manager", role=Role("Manager"), approve="Send it?", timeout="2d"),
        Step(id="director", role=Role("Director"), approve="Send it now?", when="manager.timed_out"),
        step("send", "Sender", when="manager.approved or director.approved"),
    ]
    return SOP("invoice", steps)


def offer(*, changed):
    """The change takes one step away and adds another, both after the first approval."""
    spelling = step("spelling", "Speller", needs=["start"], removed="legal" if changed else None)
    middle = [spelling, *[step("legal", "Lawyer", needs=["start"], added="legal")] * changed]
    last = Step(id="send", approve="Send?", needs=[each.id for each in middle])
    return SOP("offer", [Step(id="start", approve="Start?"), *middle, last])
