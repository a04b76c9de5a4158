"""`run(session=)`: what a turn gets from the one before. The models are scripted."""

import subprocess
import sys
from random import Random

import anyio
import pytest

from rolecall import (
    SOP,
    Approve,
    Blocked,
    ConfigError,
    Environment,
    Hook,
    JournalError,
    Limits,
    Message,
    ModelError,
    ReAct,
    Role,
    RunError,
    RunTaken,
    SessionPaused,
    Step,
    Team,
    delete_session,
    fork,
    list_sessions,
    read_session,
    replay,
    resume,
    run,
    stream,
    tool,
)
from rolecall.journal.connect import open_store
from rolecall.testing import ScriptedLLM, assert_resumable, call
from tests.kit import add, assert_calls_have_results, contents, doing, prompt

pytestmark = pytest.mark.anyio


class Shop(Role):
    cart: list[str] = []

    def __init__(self, **fields):
        super().__init__(**fields)
        self.tools = [self.add, self.pay]

    @tool
    async def add(self, item: str) -> str:
        self.cart.append(item)
        return f"{len(self.cart)} in the cart"

    @tool(approval=True)
    async def pay(self, amount: int) -> str:
        return f"Paid {amount}."


def said(llm):
    return [message["content"] for message in llm.requests[-1].messages if message["role"] != "system"]


async def test_a_role_gets_back_its_fields_and_all_that_its_model_saw(journal):
    llm = ScriptedLLM([call("add", item="fig"), "Added.", call("add", item="plum"), "Added too."])
    first = await run(Shop(), "A fig.", llm=llm, journal=journal, session="s")
    async with stream(shop := Shop(), "A plum.", llm=llm, journal=journal, session="s") as events:
        assert "text" in [event.kind async for event in events]
    assert shop.cart == ["fig", "plum"] and contents(events.result.messages) == ["A plum.", "Added too."]
    assert llm.requests[2].messages[:4] == llm.requests[1].messages
    assert said(llm)[2:] == ["1 in the cart", "Added.", "A plum.", "", "2 in the cart"]
    for result in (first, events.result):
        assert not (await replay(Shop(), result.run_id, journal=journal)).divergence


async def test_a_team_gets_back_its_world_and_the_roles_that_it_hired(journal):
    class Office(Environment):
        heard: int = 0

        def on_message(self, message):
            self.heard += 1

    async def hire(role):
        role.rc.env.add_role(Shop(name=f"Shop{len(role.rc.env.roles)}", watch=["Boss"]))
        return "Buy."

    def team():
        return Team([doing(hire, "Boss")], env=Office())

    llm = ScriptedLLM(lambda r: "Ok." if r.messages[-1]["role"] == "tool" else call("add", item="fig"))
    for _ in range(3):
        result = await run(last := team(), "Go.", llm=llm, journal=journal, session="s")
    assert [role.cart for role in list(last.roles.values())[1:]] == [["fig"] * 3, ["fig"] * 2, ["fig"]]
    assert last.env.heard == len(last.env.history) == 12
    assert not (await replay(team(), result.run_id, journal=journal)).divergence


@pytest.mark.parametrize("in_a_team", [False, True])
async def test_two_ids_share_nothing_even_when_one_object_serves_both(journal, in_a_team):
    class Vault(Shop):
        @tool
        async def add(self, item: str) -> str:
            self.cart.append(item)
            self.constraints = self.owner = f"Serve {item}"
            return "Ok."

    role = Vault()
    target, llm = Team([role]) if in_a_team else role, ScriptedLLM([call("add", item="Ann"), "1", "2", "3"])
    await run(target, "I am Ann.", llm=llm, journal=journal, session="a")
    role.goal = "Sell"
    await run(target, "Who am I?", llm=llm, journal=journal, session="A")
    assert "Ann" not in prompt(llm.requests[-1]) and not role.cart and not hasattr(role, "owner")
    await run(target, "Who am I?", llm=llm, journal=journal, session="a")
    assert role.cart == ["Ann"] and said(llm).count("I am Ann.") == 1
    assert all(text in llm.requests[-1].messages[0]["content"] for text in ("Serve Ann", "Sell"))


async def test_requests_at_once_take_turns_in_their_order(journal):
    llm = ScriptedLLM(lambda request: f"Seen {len(request.messages)}.", latency=0.005)
    async with anyio.create_task_group() as requests:
        for text in "abcde":
            requests.start_soon(lambda t=text: run(Role(), t, llm=llm, journal=journal, session="s"))
    messages = contents(await read_session("s", journal=journal))
    assert sorted(messages[::2]) == list("abcde") and messages[1::2] == [
        f"Seen {n}." for n in (1, 3, 5, 7, 9)
    ]
    assert said(llm) == messages[:-1]


COUNTER = """
import sys
from rolecall import Role, run_sync

class Counter(Role):
    count: int = 0

    async def _act(self):
        self.count += 1
        return str(self.count)

for _ in range(15):
    run_sync(Counter(), "Count.", journal=sys.argv[1], session="s")
"""


@pytest.mark.slow
async def test_processes_at_once_lose_no_turn(journal):
    processes = [subprocess.Popen([sys.executable, "-c", COUNTER, journal]) for _ in range(4)]
    assert [process.wait(120) for process in processes] == [0] * 4
    assert contents(await read_session("s", journal=journal))[1::2] == [str(n + 1) for n in range(60)]


async def test_a_paused_turn_refuses_a_message_until_it_is_resumed(journal):
    llm, options = ScriptedLLM([call("pay", amount=5), "Paid.", "Bye."]), {"journal": journal}
    paused = await run(Shop(), "Pay.", llm=llm, session="s", **options)
    with pytest.raises(SessionPaused, match=paused.run_id) as refused:
        await run(Shop(), "Well?", llm=llm, session="s", **options)
    assert refused.value.result.pending == paused.pending
    await resume(Shop(), paused.run_id, answers={paused.pending[0].id: Approve()}, llm=llm, **options)
    await run(Shop(), "Thanks.", llm=llm, session="s", **options)
    assert said(llm) == ["Pay.", "", "Paid 5.", "Paid.", "Thanks."]
    assert [info.turns for info in await list_sessions(**options)] == [2]


@pytest.mark.parametrize("language, words", [("en", "did NOT run"), ("zh", "没有执行")])
async def test_interrupting_closes_the_turn_and_tells_the_model_what_happened(journal, language, words):
    llm = ScriptedLLM([[call("add", item="fig"), call("pay", amount=5)], "Not paid.", "Bye."])
    options = {"journal": journal, "llm": llm}
    paused = await run(Shop(), "Buy a fig.", session="s", **options)
    await run(shop := Shop(mode=ReAct(language=language)), "Stop.", session="s", interrupt=True, **options)
    task, note, message = said(llm)
    assert (task, message, shop.cart) == ("Buy a fig.", "Stop.", ["fig"])
    added, paid = sorted(note.splitlines()[1:3])
    assert 'add({"item":"fig"})' in added and "1 in the cart" in added and "pay(" in paid and words in paid
    with pytest.raises(ConfigError, match="was closed"):
        await resume(Shop(), paused.run_id, answers={paused.pending[0].id: Approve()}, **options)
    with open_store(journal) as store:
        assert store.info(paused.run_id).status == "cancelled"
    await run(Shop(), "Ok.", session="s", **options)
    assert said(llm) == [task, note, message, "Not paid.", "Ok."]


@pytest.mark.slow
async def test_a_crash_at_any_event_is_closed_with_what_was_done_and_never_run_again():
    def team():
        return Team([Shop(), Role(name="Critic", watch=["Shop"])])

    script = {"Shop": ["Hello.", call("add", item="fig"), "Added."], "Critic": ["Hm.", "Good."]}
    options = {"llm": ScriptedLLM(script), "journal": "whole.db", "session": "s"}
    results = [await run(team(), text, **options) for text in ("Hi.", "A fig.")]
    with open_store("whole.db") as store:
        first, second = (store.read(result.run_id) for result in results)
    for cut in range(2, len(second) + 1):
        with open_store("runs.db") as store:
            store.create(f"first {cut}", {"session": str(cut)}, first).release("finished")
            store.create(f"second {cut}", {"session": str(cut)}, second[:cut]).release("crashed")
        llm, kinds = ScriptedLLM({"Shop": ["Next."], "Critic": ["Fine."]}), [e.kind for e in second[:cut]]
        await run(last := team(), "And now?", llm=llm, journal="runs.db", session=str(cut))
        seen = prompt(llm.requests[0])
        assert_calls_have_results(llm.requests[0].messages)
        assert last.roles["Shop"].cart == ["fig"] * kinds.count("tool_result")
        assert seen.count("1 in the cart") == kinds.count("tool_result") and seen.count("A fig.") == 1
        assert ("may or may not" in seen) == (kinds[-1] == "tool_call")
        assert len(llm.requests) == 2 and contents(last.env.history).count("A fig.") == 1


async def test_a_turn_that_a_limit_stopped_keeps_its_fields_and_can_be_resumed_only_until_the_next():
    class Busy(Shop):
        turns: int = 0

        async def _observe(self):
            self.turns += 1
            return await super()._observe()

    options = {"llm": ScriptedLLM([call("add", item="fig"), "Ok."]), "journal": "runs.db"}
    stopped = await run(Busy(), "A fig.", session="s", limits=Limits(max_tool_calls=0), **options)
    await run(role := Busy(), "Well?", session="s", **options)
    assert role.turns == 2 and "No tool was run" in said(options["llm"])[1]
    with pytest.raises(ConfigError, match="was closed"):
        await resume(Busy(), stopped.run_id, limits=Limits(max_tool_calls=5), **options)


async def test_a_message_that_failed_or_was_blocked_does_not_spoil_later_turns():
    class NoSpells(Hook):
        async def on_model(self, request, context, proceed):
            if "hocus" in prompt(request):
                raise Blocked("No spells.")
            return await proceed(request)

    llm = ScriptedLLM(["One.", ModelError("Filtered."), call("add", item="fig"), ModelError("Down."), "Two."])
    options = {"llm": llm, "journal": "runs.db", "session": "s", "hooks": [NoSpells()]}
    await run(Shop(), "first", **options)
    assert (await run(Shop(), "hocus", **options)).stop == "blocked"
    for text in ("filtered", "A fig."):
        with pytest.raises(RunError):
            await run(Shop(), text, **options)
    await run(Shop(), "second", **options)
    assert said(llm)[:3] == ["first", "One.", "A fig."] and "1 in the cart" in said(llm)[3]


async def test_hooks_pass_each_message_once_before_anything_is_stored(tmp_path):
    seen = []

    class Blank(Hook):
        async def on_input(self, message, context):
            seen.append(message.content)
            return message.content.replace("4111", "[card]")

    llm = ScriptedLLM(lambda _: "Ok.")
    for text in ("a 4111", "b 4111"):
        role = Role(hooks=[Blank()])
        role.put_message(Message(f"note {text}", wake=False))
        await run(role, text, llm=llm, journal="runs.db", session="s")
    assert seen == ["note a 4111", "a 4111", "note b 4111", "b 4111"] and "4111" not in prompt(
        llm.requests[-1]
    )
    assert b" 4111" not in (tmp_path / "runs.db").read_bytes()
    with open_store("runs.db") as store:
        assert store.runs()[0].meta["task"] == "b [card]"


@pytest.mark.slow
async def test_a_turn_with_a_delegate_and_an_sop_resumes_from_every_cut():
    def host():
        step = Step(id="buy", role=Role(name="Buyer", tools=[Shop().as_tool()]), prompt="Buy ${input}")
        return Role(name="Host", mode=SOP("flow", [step]))

    script = {"Buyer": [call("Shop", task="fig"), "Bought."], "Shop": [call("pay", amount=5), "Paid."]}
    result = await assert_resumable(host, "a fig", llm=ScriptedLLM(script), session="s")
    assert result.answer == "Bought."
    options = {"llm": ScriptedLLM(script), "journal": "runs.db", "session": "s"}
    assert (await run(host(), "a fig", **options)).stop == "paused"
    await run(role := host(), "no", interrupt=True, **options | {"llm": ScriptedLLM(["Fine."])})
    assert 'pay({"amount":5}) did NOT run' in role.get_memories()[1].content


async def test_a_session_inside_another_run_takes_its_turn_once():
    async def ask_shop(role):
        answer = (await run(Shop(), "A fig.", llm=llm, journal="runs.db", session="s")).answer
        await role.rc.run.effect(str, "after")
        return await Shop().pay.run(5) + answer

    llm = ScriptedLLM([call("add", item="fig"), "Added."])
    paused = await run(doing(ask_shop), "Go.", journal="runs.db")
    done = await resume(
        doing(ask_shop), paused.run_id, journal="runs.db", answers={paused.pending[0].id: True}
    )
    assert done.answer == "Paid 5.Added." and (await list_sessions(journal="runs.db"))[0].turns == 1


def turn_of(session, job):
    return run(doing(job), "Go.", journal="runs.db", session=session, limits=Limits(max_seconds=20))


async def test_two_sessions_that_ask_each_other_get_an_error_and_do_not_wait_for_ever():
    async def ask_first(role):
        return await turn_of("first", ask_second)

    async def ask_second(role):
        return await turn_of("second", ask_first)

    with pytest.raises(RunError, match='session "first" cannot start inside another of its turns'):
        await turn_of("first", ask_second)


async def test_so_does_a_turn_inside_its_own_session_that_has_a_waiting_turn_ahead_of_it():
    async def reply(role):
        return "Done."

    async def again(role):
        has_begun.set()
        while (await list_sessions(journal="runs.db"))[0].turns < 2:
            await anyio.sleep(0.01)
        return await turn_of("s", reply)

    async def send_meanwhile():
        await has_begun.wait()
        assert (await turn_of("s", reply)).ok

    has_begun = anyio.Event()
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(send_meanwhile)
        with pytest.raises(RunError, match="inside another of its turns"):
            await turn_of("s", again)


async def test_a_wait_that_cannot_end_is_an_error_and_leaves_no_turn():
    async def again(role):
        return await run(Role(), "Inner.", journal="runs.db", session="s")

    with pytest.raises(RunError, match="inside another of its turns"):
        await run(doing(again), "Outer.", journal="runs.db", session="s")
    with open_store("runs.db") as store:
        store.create("busy", {"session": "t"}, [])
        with pytest.raises(RunTaken, match="busy with run busy"):
            await run(Role(), "Hi.", journal="runs.db", session="t", limits=Limits(max_seconds=0.01))
        with pytest.raises(RunTaken, match="busy with run busy"):
            await delete_session("t", journal="runs.db")
        assert len(store.runs()) == 2


@pytest.mark.parametrize(
    "target, options, problem",
    [
        (Role, {"session": "s"}, "needs journal="),
        (Role, {"session": "", "journal": "runs.db"}, "id is a text"),
        (Role, {"session": 42, "journal": "runs.db"}, "id is a text"),
        (Role, {"interrupt": True, "journal": "runs.db"}, "needs session="),
        (lambda: SOP("s", [Step(id="a", approve="?")]), {"session": "s", "journal": "runs.db"}, "mode=sop"),
    ],
)
async def test_wrong_use_is_named(target, options, problem):
    with pytest.raises(ConfigError, match=problem):
        await run(target(), "Hi.", **options)


def stored_text(journal):
    if "://" not in journal:
        with open(journal, "rb") as file:
            return file.read()
    import psycopg

    with psycopg.connect(journal) as link:
        tables = ("runs", "events", "answers", "items", "turns")
        return repr([link.execute(f"SELECT * FROM rolecall_{name}").fetchall() for name in tables]).encode()


@pytest.mark.slow
async def test_sessions_are_listed_read_and_deleted_with_their_forks_and_children(journal):
    class Asker(Role):
        async def _act(self):
            return (await run(Role(), self.rc.news[0].content, llm=llm, journal=journal)).answer

    assert await list_sessions(journal=journal) == await read_session("x", journal=journal) == []
    llm, names = ScriptedLLM(lambda _: "Ok."), ["张三/%'\0", "long " * 1000]
    for number in range(8):
        last = await run(Asker(), f"ZEBRA {number} " + "ab" * 300, journal=journal, session=names[0])
    await fork(Asker(), last.run_id, at=1, journal=journal)
    await run(Role(), "Other.", llm=llm, journal=journal, session=names[1])
    infos = await list_sessions(journal=journal)
    assert [(info.id, info.turns) for info in infos] == [(names[1], 1), (names[0], 8)]
    assert len(await read_session(names[0], journal=journal)) == 16 and b"ZEBRA" in stored_text(journal)
    assert await delete_session(names[0], journal=journal) and b"ZEBRA" not in stored_text(journal)
    assert not await delete_session(names[0], journal=journal)
    assert contents(await read_session(names[1], journal=journal)) == ["Other.", "Ok."]
    await run(Role(), "Anew.", llm=llm, journal=journal, session=names[0])
    assert said(llm) == ["Anew."]


@pytest.mark.slow
@pytest.mark.parametrize("make", [Role, lambda: Team([Role()])])
async def test_200_turns_of_1_kb_take_under_2_mb(make, tmp_path):
    chance = Random(0)
    llm = ScriptedLLM(lambda _: chance.randbytes(250).hex())
    for _ in range(200):
        await run(make(), chance.randbytes(250).hex(), llm=llm, journal="runs.db", session="s")
    assert len(llm.requests[-1].messages) > 398
    assert sum(file.stat().st_size for file in tmp_path.iterdir()) < 2_000_000


@pytest.mark.slow
@pytest.mark.parametrize("in_a_team", [False, True])
async def test_with_memory_tokens_what_a_turn_loads_stays_bounded(in_a_team):
    llm = ScriptedLLM(lambda _: "Yes.")
    for number in range(40):
        role = Role(memory_tokens=200)
        target = Team([role]) if in_a_team else role
        await run(target, f"Line {number} " + "word " * 30, llm=llm, journal="runs.db", session="s")
    assert len(role.get_memories()) <= 24 and (not in_a_team or len(target.env.history) <= 24)
    assert len(await read_session("s", journal="runs.db")) == 80


async def test_a_plain_run_of_the_same_object_gets_nothing_of_a_session():
    role, llm = Role(), ScriptedLLM(["Ok.", "Ok."])
    await run(role, "Bo's secret.", llm=llm, journal="runs.db", session="bo")
    await run(role, "Hello.", llm=llm)
    assert [message["content"] for message in llm.requests[-1].messages] == ["Hello."]


async def test_a_conversation_moves_from_native_calls_to_the_text_protocol():
    llm = ScriptedLLM([call(add, a=1, b=2), "3", "Final Answer: Yes."])
    for protocol in ("native", "text"):
        role = Role(tools=[add], mode=ReAct(protocol=protocol))
        await run(role, "Add.", llm=llm, journal="runs.db", session="s")
    sent = llm.requests[-1].messages
    assert {"role": "user", "content": "Observation: 3"} in sent
    assert not any("tool_calls" in message or message["role"] == "tool" for message in sent)


async def test_a_turn_that_crashed_before_its_message_was_stored_says_to_send_it_again():
    with open_store("runs.db") as store:
        store.create("r", {"session": "s"}, []).release("crashed")
    for go_on in (resume, replay):
        with pytest.raises(JournalError, match=r"on_input hooks.* send the message again"):
            await go_on(Role(), "r", journal="runs.db")
    again = await run(Role(), "Hi.", llm=ScriptedLLM(["Hello."]), journal="runs.db", session="s", run_id="r")
    assert again.answer == "Hello."
