"""Code that knows nothing of MetaGPT, hosted in a run. All models are scripted."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import anyio
import pytest

from rolecall import (
    SOP,
    Embeddings,
    Limits,
    Message,
    ModelError,
    ModelRequest,
    Role,
    RunContext,
    RunError,
    Step,
    Team,
    replay,
    resume,
    run,
)
from rolecall.hosting import Program, RunStopped, current_host
from rolecall.testing import FakeServer, ScriptedLLM, call
from tests.kit import contents, doing, prompt
from tests.runtime.replay.cutting import JOURNAL, stored
from tests.runtime.replay.pausing import approved, confirm
from tests.slow import slow_after

pytestmark = pytest.mark.anyio
STORED = {"journal": JOURNAL, "run_id": "r"}


async def ask(text, **options):
    return (await current_host().ask(ModelRequest([{"role": "user", "content": text}]), **options)).content


async def speak(name, heard):
    """One turn of another framework's agent."""
    host = current_host()
    with host.turn(name, [heard]) as turn:
        turn.reply = Message(await ask(f"{name}, answer {heard.content}"))
        await host.wait_to_publish()
    return turn.reply


async def chat(task):
    return (await speak("Ben", await speak("Ann", Message(task)))).content


def names():
    return ScriptedLLM(lambda request: request.role.lower())


async def test_turns_messages_and_calls_are_recorded_under_the_program_s_own_roles():
    result = await run(Program(chat), "tea", llm=names())
    assert [(m.sent_from, m.content) for m in result.messages][2:] == [
        ("Ann", "ann"),
        ("Ben", "ben"),
        ("program", "ben"),
    ]
    assert result.usage.roles["Ann"].model_calls == result.usage.roles["Ben"].model_calls == 1


async def test_outside_a_run_the_same_code_works_and_streams():
    pieces = []
    assert await ask("Hello?", llm=ScriptedLLM(["Good day."]), on_text=pieces.append) == "Good day."
    assert "".join(pieces) == "Good day." and not current_host().is_recording


async def test_a_program_s_own_model_comes_before_the_run_s():
    async def main(task):
        assert current_host().llm is own
        return await ask(task)

    own = ScriptedLLM(["own"])
    assert (await run(Program(main, llm=own), "Go.", llm=ScriptedLLM(["the run's"]))).answer == "own"


async def test_a_tool_that_needs_approval_pauses_the_program_and_no_call_is_made_again():
    async def main(task):
        return await chat(task) + await current_host().call(confirm.run)

    paused = await run(Program(main), "tea", llm=names(), journal=JOURNAL)
    assert (await approved(Program(main), paused, llm=ScriptedLLM())).answer == "benConfirmed."


async def test_a_program_can_be_a_delegate_and_a_step():
    boss = Role(name="Boss", tools=[Program(chat).as_tool(name="chat")])
    llm = ScriptedLLM({"Boss": [call("chat", task="tea"), "Done."], "*": lambda request: request.role})
    flow = SOP(
        steps=[Step(id="one", role=boss, prompt="Go."), Step(id="two", role=Program(chat), prompt="${one}")]
    )
    assert (await run(flow, llm=llm, **STORED)).answer == "Ben"
    assert [request.role for request in llm.requests] == ["Boss", "Ann", "Ben", "Boss", "Ann", "Ben"]


async def test_what_its_roles_say_does_not_reach_the_team_around_it_in_a_later_turn():
    async def main(task):
        current_host().note_message(Message("inner talk"), woke=["Clerk"])
        return await current_host().call(confirm.run) if task == "first" else "done"

    def team():
        return Team([Program(main), Role(name="Clerk", watch=["program"])])

    llm, options = ScriptedLLM(["noted"]), {"journal": JOURNAL, "session": "s"}
    paused = await run(team(), "first", llm=llm, **options)
    await run(second := team(), "second", llm=llm, interrupt=True, **options)
    assert paused.pending and "inner talk" not in contents([*paused.messages, *second.env.history])
    assert "inner talk" not in prompt(llm.requests[0])


async def test_a_task_that_starts_before_its_sibling_s_failure_is_heard_of_does_not_make_that_final():
    async def main(task):
        async def late():
            failed.wait(60)  # the loop is blocked, so the failure waits too
            return await ask("second")

        return "".join(await asyncio.gather(ask("first"), late()))

    failed = threading.Event()
    with pytest.raises(RunError):
        llm = ScriptedLLM([ModelError("down")] * 2)
        await run(
            Program(main), "Go.", llm=llm, on_event=lambda e: "error" in e.data and failed.set(), **STORED
        )
    assert (await resume(Program(main), "r", journal=JOURNAL, llm=ScriptedLLM(lambda _: "a"))).answer == "aa"


@pytest.mark.parametrize(
    "goes_on",
    [chat, lambda task: current_host().call(lambda: run(Role(), task))],
    ids=["turns", "run"],
)
@pytest.mark.parametrize("is_caught", [False, pytest.param(True, marks=pytest.mark.slow)])
async def test_a_resumed_program_that_gets_further_before_its_recorded_timeout_leaves_no_trace(
    goes_on, is_caught
):
    class Slow(Role):
        async def _act(self):
            await anyio.sleep(0 if is_first else 0.1)  # holds up the recorded timeout
            return await self.llm.aask("Ready?")

    async def main(task):
        if is_first:
            released.wait(60)
        return await goes_on(task)

    async def catch_the_stop(role):
        with suppress(anyio.get_cancelled_exc_class()):
            await run(Program(main), "Go.")
        return "I gave up."

    def flow():
        guest = doing(catch_the_stop, react_mode="by_order") if is_caught else Program(main)
        program = Step(id="guest", role=guest, prompt="Go.", timeout=0.1, on_error="continue")
        return SOP(
            steps=[program, Step(id="slow", role=Slow(), prompt="Go."), Step(id="ok", approve="${slow}")]
        )

    is_first, released = True, threading.Event()
    paused = await run(flow(), llm=names(), **STORED)
    released.set()
    is_first = False
    await approved(flow(), paused, llm=ScriptedLLM())
    inside = [event for event in stored("r") if event.key.startswith("guest#1/0/")]
    assert [event.kind for event in inside if event.seq > paused.events[-1].seq] == []
    assert (await replay(flow(), "r", journal=JOURNAL)).divergence is None


async def test_a_turn_that_the_program_gave_up_does_not_hold_up_checkpoints():
    async def main(task):
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(speak("Ann", Message(task)), 0.01)
        return "Never mind."

    async def never(request):
        await anyio.sleep_forever()

    events = (await run(Program(main), "Go.", llm=ScriptedLLM(never), **STORED)).events
    after_the_turn = [event for event in events if event.kind in ("turn_finished", "checkpoint")][2]
    assert after_the_turn.kind == "checkpoint" and "final" not in after_the_turn.data


async def test_the_keys_that_a_program_names_are_not_stored():
    class Keyed(Program):
        def secret_values(self):
            return [key]

    key = "sk-a1b2c3d4e5f6g7h8"
    await run(
        Keyed(lambda task: ask(f"My key is {key}")), f"Use {key}.", llm=ScriptedLLM(["Fine."]), **STORED
    )
    assert "My key is" in repr(stored("r")) and key not in repr(stored("r"))


async def test_a_program_that_outlives_its_run_is_stopped_at_its_next_call():
    def main(task):
        has_ended.wait(60)
        try:
            asyncio.run(ask("Still there?"))
        except BaseException as error:
            raised.append(type(error))
        is_stopped.set()

    has_ended, is_stopped, raised = threading.Event(), threading.Event(), []
    assert (await run(Program(main), "Go.", limits=Limits(max_seconds=0.2))).stop == "timeout"
    has_ended.set()
    assert await anyio.to_thread.run_sync(is_stopped.wait, 60) and raised == [RunStopped]


class Server:
    """A scripted model that fails on the prompts in `down`, and notes what it was paid for."""

    def __init__(self, *down):
        self.down, self.paid = set(down), []
        self.llm = ScriptedLLM(self.reply)

    def reply(self, request):
        if (text := request.messages[-1]["content"]) in self.down:
            raise ModelError("down")
        self.paid.append(text)
        return text.upper()


async def one_at_a_time(task):
    async def one(letter):
        async with slot:
            return await ask(letter)

    slot = asyncio.Semaphore()
    return "".join(await asyncio.gather(*map(one, task)))


def in_a_pool(task):
    with current_host().in_every_thread(), ThreadPoolExecutor(1) as pool:
        jobs = [pool.submit(asyncio.run, ask(letter)) for letter in task]
    return "".join(job.result() for job in jobs)


async def swallowing(task):
    replies = []
    for letter in task:
        try:
            replies.append((await speak("Ann", Message(letter))).content[-1])
        except ModelError as error:
            current_host().note_failure(error)
    return "".join(replies)


WAYS = {
    "alone": lambda program: program,
    "in a team": lambda program: Team([program]),
    "as a step": lambda program: SOP(steps=[Step(id="one", role=program, prompt="${input}")]),
    "as a delegate": lambda program: doing(lambda role: program.as_tool().run("abcd")),
}


@pytest.mark.parametrize("main", [one_at_a_time, in_a_pool, swallowing])
@pytest.mark.parametrize("way", slow_after(1, WAYS))
async def test_after_an_outage_a_resume_finishes_and_pays_for_nothing_twice(main, way):
    def prompts(letters):
        return [f"Ann, answer {letter}" if main is swallowing else letter for letter in letters]

    def build():
        return WAYS[way](Program(main))

    server = Server(*prompts("bd"))
    with pytest.raises(RunError, match="down"):
        await run(build(), "abcd", llm=server.llm, **STORED)
    server.down = set(prompts("d"))
    with pytest.raises(RunError, match="down"):
        await resume(build(), "r", journal=JOURNAL, llm=server.llm)
    server.down = set()
    result = await resume(build(), "r", journal=JOURNAL, llm=server.llm)
    assert result.answer == "ABCD" and result.usage.model_calls == 4
    if main is not one_at_a_time:  # which cancels a call under way, whose reply is lost
        assert sorted(server.paid) == prompts("abcd")
    assert (await replay(build(), "r", journal=JOURNAL)).divergence is None


async def test_a_failure_that_the_program_got_past_stands():
    async def main(task):
        try:
            first = await ask("a")
        except ModelError:
            first = await ask("b")
        return first + await ask("c")

    server = Server("a", "c")
    with pytest.raises(RunError):
        await run(Program(main), "Go.", llm=server.llm, **STORED)
    server.down = set()
    assert (await resume(Program(main), "r", journal=JOURNAL, llm=server.llm)).answer == "BC"


async def test_a_resume_never_goes_back_past_a_side_effect():
    async def main(task):
        try:
            return await ask("a")
        finally:
            await current_host().call(lambda: RunContext().effect(mails.append, "done"))

    mails = []
    with pytest.raises(RunError):
        await run(Program(main), "Go.", llm=Server("a").llm, **STORED)
    with pytest.raises(RunError):
        await resume(Program(main), "r", journal=JOURNAL, llm=Server().llm)
    assert mails == ["done"]


async def test_roles_of_one_name_get_their_own_replies_in_whatever_order_they_start():
    def build(order):
        async def main(task):
            replies = await asyncio.gather(*(speak("Ann", Message(letter)) for letter in order))
            await current_host().call(confirm.run)
            return "".join(reply.content[-1] for reply in replies)

        return Program(main)

    paused = await run(build("ab"), "Go.", llm=Server().llm, journal=JOURNAL)
    assert (await approved(build("ba"), paused, llm=ScriptedLLM())).answer == "BA"


@pytest.mark.slow
async def test_a_program_that_catches_everything_does_not_keep_its_run_from_stopping():
    async def main(task):
        while not has_ended.is_set():
            with suppress(BaseException):
                await ask("Again?")
            await asyncio.sleep(0.05)

    has_ended = threading.Event()
    assert (await run(Program(main), "Go.", llm=names(), limits=Limits(max_tokens=0))).stop == "budget"
    has_ended.set()


@pytest.mark.parametrize(
    ("mistake", "advice"),
    [
        (lambda host: asyncio.run(host.ask("Hello?")), "ModelRequest"),
        (lambda host: asyncio.run(ask("Hello?", llm="gpt")), "llm= takes"),
        (lambda host: host.turn("Ann", "news").__enter__(), "list of Messages"),
        (lambda host: host.note_message("text"), r"Message\(text\)"),
    ],
)
async def test_a_wrong_argument_says_what_is_wanted(mistake, advice):
    with pytest.raises(RunError, match=advice):
        await run(Program(lambda task: mistake(current_host())), "Go.")


@pytest.mark.parametrize("differs", ["role", "model", "temperature"])
async def test_a_reply_is_not_reused_for_a_request_that_only_has_the_same_words(differs):
    async def vote(who):
        options = {"role": {"role": who}, "temperature": {"temperature": len(who) / 10}}.get(differs, {})
        llm = ScriptedLLM([ModelError("down") if who in down else who])
        llm.model = who if differs == "model" else "scripted"
        asked.append(llm)
        return await current_host().ask(
            ModelRequest([{"role": "user", "content": "Vote."}], **options), llm=llm
        )

    async def main(task):
        votes = []
        for who in ("Ann", "Bo"):
            try:
                votes.append((await vote(who)).content)
            except ModelError as error:
                current_host().note_failure(error)
        return " ".join(votes)

    down, asked = {"Ann"}, []
    with pytest.raises(RunError):
        await run(Program(main), "Go.", **STORED)
    down, asked = set(), []
    assert (await resume(Program(main), "r", journal=JOURNAL)).answer == "Ann Bo"
    assert [len(llm.requests) for llm in asked] == [1, 0]


async def test_an_embedding_after_the_failed_call_is_not_paid_again():
    async def main(task):
        try:
            await ask("a")
        except ModelError as error:
            current_host().note_failure(error)
        await current_host().call(lambda: Embeddings("scripted", base_url=fake.url).embed(["a text"]))
        return await ask("b")

    with FakeServer() as fake:
        with pytest.raises(RunError):
            await run(Program(main), "Go.", llm=Server("a").llm, **STORED)
        assert (await resume(Program(main), "r", journal=JOURNAL, llm=Server().llm)).answer == "B"
    assert [event.kind for event in stored("r")].count("embedding_result") == 1
