"""Hooks on every route to a model or a tool. The models here are scripted."""

from dataclasses import replace
from pathlib import Path

import anyio
import pytest
from pydantic import BaseModel

from rolecall import (
    SOP,
    Action,
    Approve,
    Blocked,
    ConfigError,
    Hook,
    JournalError,
    Limits,
    Message,
    ModelResponse,
    PlanExecute,
    ReAct,
    Role,
    RunError,
    Step,
    Team,
    replay,
    resume,
    run,
    stream,
    tool,
)
from rolecall.testing import ScriptedLLM, call
from tests.kit import Say, add, doing, last, observations, prompt, saying
from tests.released.programs import PROGRAMS, build, golden, person
from tests.runtime.replay.cutting import JOURNAL, stored

pytestmark = pytest.mark.anyio

SECRET = "4111-1111"


@tool
async def card() -> str:
    """The customer's card."""
    return f"card {SECRET}"


class Audit(Hook):
    def __init__(self, seen=None, label=""):
        self.seen, self.label = [] if seen is None else seen, label

    async def on_input(self, message, context):
        self.seen.append(f"{self.label}input")
        return message

    async def on_model(self, request, context, proceed):
        self.seen.append(f"{self.label}model {context.role}")
        return await proceed(request)

    async def on_tool(self, call, context, proceed):
        self.seen.append(f"{self.label}tool {call.name}")
        return await proceed(call)

    async def on_output(self, message, context):
        self.seen.append(f"{self.label}output {context.role}")
        return message


def hook(**methods):
    return type("Custom", (Hook,), {name: staticmethod(method) for name, method in methods.items()})()


async def redact(message, context):
    return message.model_copy(update={"content": message.content.replace(SECRET, "[card]")})


async def redact_result(call, context, proceed):
    return (await proceed(call)).replace(SECRET, "[card]")


async def refuse(*args):
    raise Blocked("Not here.")


async def watched(target, task, **options):
    """The result, and all the text that a listener or the journal got."""
    async with stream(target, task, journal=JOURNAL, **options) as events:
        heard = [event async for event in events]
    return events.result, f"{heard} {stored(events.result.run_id)} {events.result.events}"


def streamed(events):
    text = ""
    for event in events:
        text = text if event.kind != "text" else "" if "restart" in event.data else text + event.text
    return text


@pytest.mark.parametrize("name", PROGRAMS)
async def test_a_hook_sees_every_call_and_one_that_only_watches_changes_nothing(name):
    (target, llm), (plain_target, plain_llm), audit = build(name), build(name), Audit()
    result = await run(target, "Figs.", llm=llm, on_question=person, hooks=[audit])
    plain = await run(plain_target, "Figs.", llm=plain_llm, on_question=person)
    assert golden(result, llm) | {"keys": []} == golden(plain, plain_llm) | {"keys": []}
    kinds = [line.split()[0] for line in audit.seen]
    assert (kinds.count("input"), kinds.count("model")) == (1, result.usage.model_calls)
    assert kinds.count("tool") == result.usage.tool_calls
    assert kinds.count("output") == sum(event.kind == "turn_finished" for event in result.events)


async def test_hooks_nest_from_the_run_inwards_and_an_answer_goes_the_other_way():
    seen = []
    flow = SOP(steps=[Step(id="a", tool=add, args={"a": 1, "b": 2})], hooks=[Audit(seen, "sop ")])
    role = Role(name="R", mode=flow, hooks=[Audit(seen, "role ")])
    await run(Team([role], hooks=[Audit(seen, "team ")]), "Go.", hooks=[Audit(seen, "run ")])
    assert seen == [
        *(f"{level} input" for level in ("run", "team", "sop", "role")),
        *(f"{level} tool add" for level in ("run", "team", "sop", "role")),
        *(f"{level} output R" for level in ("role", "team", "run")),
    ]


async def test_a_roles_hooks_cover_its_delegates_and_sub_runs_but_not_a_colleague():
    async def job(role):
        await role.ask("Well?", to="Colleague")
        await run(Role(name="Inner"), "Go.")
        return await Role(name="Delegate").as_tool().run("Go.")

    audit = Audit()
    team = Team([doing(job, hooks=[audit]), Role(name="Colleague", watch=[])])
    await run(team, "Go.", llm=ScriptedLLM(lambda request: "Yes."))
    assert [line for line in audit.seen if "model" in line] == ["model Inner", "model Delegate"]


async def test_events_show_the_request_that_was_sent_to_the_model_that_got_it():
    usual, other = ScriptedLLM(), ScriptedLLM(["From the other."])
    other.model = "other"

    async def route(request, context, proceed):
        messages = [{"role": "system", "content": "Be kind."}, *request.messages]
        return await proceed(
            replace(request, messages=messages, temperature=0, tool_choice="none"), llm=other
        )

    result = await run(Role(tools=[add], hooks=[hook(on_model=route), Audit()]), "Hi.", llm=usual)
    (sent,), (event,) = other.requests, [e for e in result.events if e.kind == "model_call"]
    assert result.answer == "From the other." and not usual.requests
    assert (sent.temperature, sent.tool_choice, sent.messages[0]["content"]) == (0, "none", "Be kind.")
    assert (event.model, event.temperature, event.messages) == ("other", 0, sent.messages)


async def test_a_hook_may_answer_by_itself_or_ask_again_and_the_stream_follows():
    async def cached(request, context, proceed):
        return ModelResponse("From the cache.")

    async def twice(request, context, proceed):
        await proceed(request)
        return replace(await proceed(request), content="Edited.")

    for method, answer, calls in ((cached, "From the cache.", 0), (twice, "Edited.", 2)):
        events = []
        llm = ScriptedLLM(["One.", "Two."])
        result = await run(Role(), "Hi.", llm=llm, hooks=[hook(on_model=method)], on_event=events.append)
        assert (result.answer, streamed(events), result.usage.model_calls) == (answer, answer, calls)


@pytest.mark.parametrize("protocol", ["native", "text"])
@pytest.mark.parametrize("name", ["card", "Say"])
async def test_a_tool_taken_out_of_the_request_cannot_be_called(protocol, name):
    async def only_add(request, context, proceed):
        return await proceed(
            replace(request, tools=[t for t in request.tools if t["function"]["name"] == "add"])
        )

    attempt = call(name) if protocol == "native" else f"Action: {name}\nAction Input: {{}}"
    llm = ScriptedLLM([attempt, "Final Answer: No."])
    role = Role(tools=[add, card], actions=[Say], mode=ReAct(protocol=protocol))
    result = await run(role, "Go.", llm=llm, hooks=[hook(on_model=only_add)])
    assert observations(result) == [f'Error: There is no tool "{name}". The tools: add.']
    assert name not in f"{prompt(llm.requests[0])}{llm.requests[0].tools}"


async def test_permissions_and_events_see_the_call_as_a_hook_edited_it():
    async def double(call, context, proceed):
        return await proceed(replace(call, args=call.args | {"a": call.args["a"] * 2})) + 100

    role = Role(tools=[add], permissions=lambda call: call.args["a"] < 10, hooks=[hook(on_tool=double)])
    llm = ScriptedLLM([call("add", a=2, b=1), call("add", a=6, b=1), "Done."])
    result = await run(role, "Go.", llm=llm)
    assert observations(result) == ["105", "Error: Permission denied: Role may not make this call to add."]
    events = [event for event in result.events if event.kind in ("tool_call", "tool_result")]
    assert (events[0].args, events[1].value, len(events)) == ({"a": 4, "b": 1}, 105, 2)


async def test_a_hook_gets_a_tools_error_and_may_give_a_value_in_its_place():
    async def broken() -> str:
        raise OSError(SECRET)

    async def soften(call, context, proceed):
        try:
            return await proceed(call)
        except OSError:
            return "Try later."

    llm = ScriptedLLM([call("broken"), "Done."])
    _, text = await watched(Role(tools=[broken]), "Go.", llm=llm, hooks=[hook(on_tool=soften)])
    assert last(llm) == "Try later." and SECRET not in text


async def test_what_is_removed_from_an_input_or_a_result_is_nowhere():
    llm, hooks = ScriptedLLM([call("card"), "Done."]), [hook(on_input=redact, on_tool=redact_result)]
    _, text = await watched(Role(tools=[card]), f"Mine is {SECRET}.", llm=llm, hooks=hooks)
    assert "Mine is [card]." in prompt(llm.requests[1]) and last(llm) == "card [card]"
    assert SECRET not in text + str(llm.requests)
    assert all(SECRET.encode() not in file.read_bytes() for file in Path().glob(f"{JOURNAL}*"))


class Repeat(Action):
    async def run(self, history):
        return await self._aask("Say it.")


class Wrapping(Role):
    async def _act(self):
        return f"Dear you: {(await super()._act()).content}"


class InATask(Role):
    async def _act(self):
        async def ask():
            replies.append(await self.llm.aask("Say it."))

        replies = []
        async with anyio.create_task_group() as group:
            group.start_soon(ask)
        return replies[0]


@pytest.mark.parametrize(
    "make",
    [
        Role,
        InATask,
        Wrapping,
        lambda: Role(tools=[add]),
        lambda: Role(tools=[add], mode=ReAct(protocol="text")),
        lambda: Role(actions=[Repeat]),
        lambda: Role(actions=[Action(name="Bare", instruction="Say it.")]),
        lambda: Role(mode=SOP(steps=[Step(id="a", prompt="Say it.")])),
    ],
)
async def test_what_is_removed_from_an_answer_is_in_no_stream_journal_or_later_prompt(make):
    role, hooks = make(), [hook(on_output=redact)]
    llm = ScriptedLLM(
        [ModelResponse(f"Final Answer: It is {SECRET}.", reasoning=SECRET), "Final Answer: Bye."]
    )
    result, text = await watched(role, "What is it?", llm=llm, hooks=hooks)
    assert result.answer.endswith("It is [card].") and SECRET not in text
    again = make()
    assert (await replay(again, result.run_id, journal=JOURNAL)).divergence is None
    assert [m.content for m in again.rc.history] == [m.content for m in role.rc.history]
    await run(role, "Thanks.", llm=llm, hooks=hooks)
    assert SECRET not in f"{llm.requests}{role.rc.history}"


async def test_with_an_output_hook_text_streams_only_once_it_has_passed():
    events, llm = [], ScriptedLLM([f"It is {SECRET} today."])
    await run(Role(), "Go.", llm=llm, hooks=[hook(on_output=redact)], on_event=events.append)
    assert [event.text for event in events if event.kind == "text"] == ["It is [card] today."]


class Note(BaseModel):
    text: str


@pytest.mark.parametrize(
    ("output", "reply", "expected"),
    [
        (Note, f'{{"text": "{SECRET}"}}', Note(text="[card]")),
        (list[Note], f'[{{"text": "{SECRET}"}}]', [Note(text="[card]")]),
    ],
)
async def test_a_typed_answer_follows_its_edited_text(output, reply, expected):
    llm = ScriptedLLM([reply])
    result, text = await watched(Role(output=output), "Go.", llm=llm, hooks=[hook(on_output=redact)])
    assert result.output == expected and SECRET not in text


async def test_the_text_follows_an_edited_typed_answer():
    async def edit(message, context):
        return message.model_copy(update={"instruct_content": Note(text="other")})

    result = await run(
        Role(output=Note), "Go.", llm=ScriptedLLM([Note(text="x")]), hooks=[hook(on_output=edit)]
    )
    assert result.answer == '{"text":"other"}'


async def test_an_sops_own_result_passes_the_output_hook():
    flow = SOP(steps=[Step(id="a", tool=card)], hooks=[hook(on_output=redact)])
    assert (await run(flow, "")).answer == "card [card]"


async def test_messages_put_or_published_from_outside_pass_the_input_hook():
    async def wait(role):
        started.set()
        await sent.wait()

    started, sent, llm = anyio.Event(), anyio.Event(), ScriptedLLM(lambda request: "Noted.")
    reader = Role(name="Reader", hooks=[hook(on_input=redact)])
    team = Team([doing(wait), reader])
    team.env.publish_message(Message(f"Before: {SECRET}"))
    reader.put_message(f"Put: {SECRET}")

    async def send():
        await started.wait()
        team.env.publish_message(Message(f"During: {SECRET}", send_to="Reader"))
        reader.put_message(f"Put during: {SECRET}")
        sent.set()

    async with anyio.create_task_group() as group:
        group.start_soon(send)
        _, text = await watched(team, None, llm=llm)
    assert prompt(llm.requests[-1]).count("[card]") == 4
    assert SECRET not in f"{text}{llm.requests}{team.env.history}"


async def test_an_outside_message_that_the_hooks_had_not_passed_when_the_run_stopped_is_reported():
    class Slow(Hook):
        async def on_input(self, message, context):
            if SECRET in message.content:
                await anyio.sleep_forever()
            return message

    def send(event):
        if event.kind == "turn_started":
            team.env.publish_message(message)

    team, message = Team([saying("Clerk")]), Message(SECRET)
    result = await run(team, "Go.", hooks=[Slow()], on_event=send, limits=Limits(max_seconds=0.2))
    assert [event.text for event in result.events if event.kind == "note"] == [
        f"The run stopped before on_input had passed message {message.id}. Send it again."
    ]
    assert SECRET not in str(result.events)


async def test_a_blocked_tool_call_is_an_observation():
    llm = ScriptedLLM([call("card"), "I cannot."])
    result = await run(Role(tools=[card]), "Go.", llm=llm, hooks=[hook(on_tool=refuse)])
    assert (result.ok, last(llm), result.usage.tool_calls) == (True, "Error: Not here.", 0)


@pytest.mark.parametrize("method", ["on_input", "on_model", "on_output"])
async def test_blocked_anywhere_else_ends_the_run_for_good(method):
    async def swallow(role):
        try:
            return await role.llm.aask("Say it.")
        except Exception:
            return "Swallowed."

    def team():
        return Team([doing(swallow)], on_error="continue")

    first, hooks, task = team(), [hook(**{method: refuse})], SECRET if method == "on_input" else "Go."
    result, text = await watched(first, task, llm=ScriptedLLM([SECRET]), hooks=hooks)
    assert (result.stop, result.answer) == ("blocked", None)
    assert [event.text for event in result.events if event.kind == "cut_short"] == ["Not here."]
    assert SECRET not in f"{text}{first.roles['Doer'].rc.history}"
    for again in (resume, replay):
        later = await again(team(), result.run_id, journal=JOURNAL, llm=ScriptedLLM())
        assert (later.stop, later.divergence) == ("blocked", None)


@pytest.mark.parametrize("method", ["on_input", "on_output"])
async def test_a_hook_may_ask_a_model_inside_the_budget(method):
    judge, audit = ScriptedLLM(lambda request: "Clean."), Audit()

    async def rewrite(message, context):
        return await judge.aask(f"Rewrite: {message.content}")

    hooks, llm = [audit, hook(**{method: rewrite})], ScriptedLLM(lambda request: "Clean.")
    task, llm = (SECRET, llm) if method == "on_input" else ("Go.", ScriptedLLM(lambda request: SECRET))
    result, text = await watched(Role(), task, llm=llm, hooks=hooks)
    assert (result.answer, result.usage.model_calls) == ("Clean.", 2) and SECRET not in text
    assert sum("model" in line for line in audit.seen) == 2
    assert (await run(Role(), task, llm=llm, hooks=hooks, limits=Limits(max_tokens=20))).stop == "budget"


async def test_a_hook_does_not_see_its_own_calls():
    async def check(request, context, proceed):
        await Action()._aask("Is this safe?")
        return await proceed(request)

    llm = ScriptedLLM(["Safe.", "Hello."])
    assert (await run(Role(llm=llm), "Hi.", hooks=[hook(on_model=check)])).answer == "Hello."


@pytest.mark.parametrize("method", ["on_input", "on_model", "on_tool", "on_output"])
async def test_a_fault_in_a_hook_fails_the_run_and_a_mended_hook_goes_on(method):
    async def broken(*args):
        raise KeyError("oops")

    llm, options = ScriptedLLM([call("card"), "Done."]), {"journal": JOURNAL}
    with pytest.raises(RunError, match="KeyError: 'oops'"):
        await run(Role(tools=[card]), "Go.", llm=llm, hooks=[hook(**{method: broken})], run_id="r", **options)
    mended = resume(
        Role(tools=[card]), "r", llm=llm, hooks=[hook(**{method: getattr(Audit(), method)})], **options
    )
    if method == "on_input":
        with pytest.raises(JournalError, match="before on_input had passed its task"):
            await mended
    else:
        assert (await mended).answer == "Done." and len(llm.requests) == 2


async def test_hooks_added_to_a_paused_run_cover_the_rest_of_it():
    def role():
        return Role(tools=[add, tool(card, approval=True)])

    llm, audit = ScriptedLLM([call("add", a=1, b=2), call("card"), "Done."]), Audit()
    paused = await run(role(), "Go.", llm=llm, journal=JOURNAL)
    hooks, answers = [audit, hook(on_tool=redact_result)], {paused.pending[0].id: Approve()}
    await resume(role(), paused.run_id, journal=JOURNAL, llm=llm, hooks=hooks, answers=answers)
    assert audit.seen == ["tool card", "model Role", "output Role"] and last(llm) == "card [card]"


async def test_resuming_without_the_runs_hooks_warns():
    role, llm = Role(tools=[tool(card, approval=True)]), ScriptedLLM([call("card")])
    paused = await run(role, "Go.", llm=llm, journal=JOURNAL, hooks=[Audit()])
    with pytest.warns(UserWarning, match="started with Audit"):
        assert (await resume(role.clone(), paused.run_id, journal=JOURNAL, llm=llm)).stop == "paused"


@pytest.mark.parametrize("make", [Role, Team, lambda **hooks: SOP(steps=[Step(id="a", tool=card)], **hooks)])
def test_a_wrong_hook_is_refused_at_once(make):
    with pytest.raises(ConfigError, match=r"Add \(\)"):
        make(hooks=[Audit])
    with pytest.raises(ConfigError, match="on_input must be an async def"):
        make(hooks=[hook(on_input=lambda message, context: message)])
    with pytest.warns(UserWarning, match="overrides none"):
        make(hooks=[hook(on_message=redact)])


@pytest.mark.parametrize("method", ["on_input", "on_model", "on_output"])
async def test_a_hook_that_returns_nothing_is_told_so(method):
    async def forgetful(*args):
        pass

    with pytest.raises(RunError, match=f"{method} must return"):
        await run(Role(), "Go.", llm=ScriptedLLM(["Hi."]), hooks=[hook(**{method: forgetful})])


async def test_a_subclass_keeps_its_own_meaning_of_hooks():
    class Angler(Role):
        hooks: list[str] = ["barbed"]

        async def _act(self):
            self.hooks.append("treble")
            return "Ready."

    result = await run(Angler(actions=[Say]), "Go.", journal=JOURNAL)
    again = Angler(actions=[Say])
    await resume(again, result.run_id, journal=JOURNAL)
    assert again.hooks == ["barbed", "treble"]


async def test_hooks_may_be_declared_appended_and_cloned():
    class Guarded(Role):
        hooks: list[Hook] = [hook(on_output=redact)]

    appended = saying("A", SECRET)
    await run(appended, "Go.")
    appended.hooks.append(hook(on_output=redact))
    for role in (Guarded(actions=[Say(text=SECRET)]), appended):
        assert (await run(role.clone(), "Go.", journal=JOURNAL)).answer == "[card]"


def test_an_sop_with_hooks_is_not_saved_without_them():
    steps = [Step(id="a", role="Writer", prompt="Go.")]
    for flow in (
        SOP(steps=steps, hooks=[Audit()]),
        SOP(steps=steps, roles=[Role("Writer", hooks=[Audit()])]),
    ):
        with pytest.raises(ConfigError, match="YAML"):
            flow.to_yaml()


@pytest.mark.parametrize("route", ["plan", "delegate", "retries"])
async def test_a_fault_in_a_hook_is_never_taken_for_a_tools_failure(route):
    async def broken(call, context, proceed):
        value = await proceed(call)
        return value + 1 if call.name == "pay" else value

    paid = []
    pay = tool(lambda: str(paid.append(1)), name="pay")
    target, script = {
        "plan": (
            Role(tools=[pay], mode="plan_and_act"),
            ['[{"id": "1", "task": "Pay", "tool": "pay", "args": {}}]'],
        ),
        "delegate": (
            Role(tools=[Role("Clerk", tools=[pay]).as_tool()]),
            [call("Clerk", task="Pay."), call("pay")],
        ),
        "retries": (SOP(steps=[Step(id="a", tool=pay, retries=2)]), []),
    }[route]
    with pytest.raises(RunError, match="TypeError"):
        await run(target, "Go.", llm=ScriptedLLM(script), hooks=[hook(on_tool=broken)])
    assert paid == [1]


@pytest.mark.parametrize("in_step", [False, True])
@pytest.mark.parametrize("change", ["block", "edit"])
async def test_a_hook_may_block_or_change_a_call_that_is_waiting_for_approval(change, in_step):
    async def cap(call, context, proceed):
        return await (refuse() if change == "block" else proceed(replace(call, args={"a": 1, "b": 1})))

    def target():
        guarded = tool(add, approval=True)
        return (
            SOP(steps=[Step(id="a", tool=guarded, args={"a": 9, "b": 9})])
            if in_step
            else Role(tools=[guarded])
        )

    options = {"llm": ScriptedLLM([call("add", a=9, b=9), "Done."]), "journal": JOURNAL}
    paused = await run(target(), "Go.", **options)
    asked, answers = [], {paused.pending[0].id: Approve()}
    options |= {
        "hooks": [hook(on_tool=cap)],
        "on_question": lambda question: asked.append(question.args) or True,
    }
    result = await resume(target(), paused.run_id, answers=answers, **options)
    expected = (["Error: Not here."], []) if change == "block" else (["2"], [{"a": 1, "b": 1}])
    assert (observations(result), asked) == expected
    assert (await replay(target(), result.run_id, journal=JOURNAL)).divergence is None


async def test_a_planner_cannot_use_a_tool_that_was_taken_out_of_its_request():
    async def no_tools(request, context, proceed):
        return await proceed(replace(request, tools=[]))

    llm = ScriptedLLM(lambda request: '[{"id": "1", "task": "Look", "tool": "card", "args": {}}]')
    role = Role(tools=[card], mode=PlanExecute(replan="never"))
    result = await run(role, "Go.", llm=llm, hooks=[hook(on_model=no_tools)])
    assert result.usage.tool_calls == 0 and "card" not in prompt(llm.requests[0])


@pytest.mark.parametrize(("blocked", "expected"), [("card", "Error: Not here."), ("", "card [card]")])
async def test_a_fallback_passes_the_hooks_as_a_call_of_its_own(blocked, expected):
    async def guard(call, context, proceed):
        return await (refuse() if call.name == blocked else redact_result(call, context, proceed))

    def role():
        return Role(tools=[tool(lambda: 1 / 0, name="first", fallback=card)], hooks=[hook(on_tool=guard)])

    llm = ScriptedLLM([call("first"), "Done."])
    result, text = await watched(role(), "Go.", llm=llm)
    assert last(llm) == expected and SECRET not in text
    assert (await replay(role(), result.run_id, journal=JOURNAL)).divergence is None


async def test_the_input_hook_of_an_sop_that_is_a_mode_sees_the_task():
    flow = SOP(steps=[Step(id="a", tool=add, args={"a": 1, "b": 2})], hooks=[hook(on_input=redact)])
    assert (await run(Role(mode=flow), SECRET)).messages[0].content == "[card]"


async def test_a_rejected_reply_goes_with_the_answer_that_a_hook_changed():
    role = Role(output=Note, hooks=[hook(on_output=redact)])
    llm = ScriptedLLM([f"It is {SECRET}.", Note(text=SECRET), Note(text="Bye.")])
    for task in ("What is it?", "Thanks."):
        await run(role, task, llm=llm)
    assert SECRET not in prompt(llm.requests[-1])


async def test_hooks_that_each_ask_a_model_do_not_set_each_other_off_without_bound():
    async def check(request, context, proceed):
        await Action()._aask("Is this safe?")
        return await proceed(request)

    hooks = [hook(on_model=check) for _ in range(4)]
    result = await run(Role(), "Hi.", llm=ScriptedLLM(lambda request: "Yes."), hooks=hooks)
    assert result.usage.model_calls == 1 + 4 + 4 * 3


async def test_a_role_that_was_blocked_says_why():
    with pytest.raises(RunError, match=r"blocked\. Not here\."):
        await Role(hooks=[hook(on_input=refuse)]).run("Go.")


async def test_a_hook_may_add_a_message_as_the_openai_package_dumps_it():
    example = [{"role": "user", "content": "1+1?"}, {"role": "assistant", "content": "2", "tool_calls": None}]

    class ShowExample(Hook):
        async def on_model(self, request, context, proceed):
            return await proceed(replace(request, messages=[*example, *request.messages]))

    llm = ScriptedLLM(["4"])
    assert (await run(Role(), "2+2?", llm=llm, hooks=[ShowExample()])).answer == "4"
    assert llm.requests[0].messages[:2] == example
