"""New code meets paused runs. docs/reference/deploy.md has the table that EDITS proves. The models are scripted."""

import json
import re
from pathlib import Path

import anyio
import pytest

from rolecall import (
    SOP,
    ConfigError,
    Diverged,
    JournalError,
    Limits,
    Role,
    Runner,
    Step,
    Team,
    replay,
    resume,
    run,
    run_sync,
    tool,
)
from rolecall.cli import main
from rolecall.importing import forgetting_imports
from rolecall.journal.connect import open_store
from rolecall.testing import ScriptedLLM, call
from tests.kit import add
from tests.runtime.replay.cutting import cut
from tests.slow import slow_after

FLOW = """
name: order
roles: {clerk: {goal: Be brief}}
steps:
  - {id: price, tool: calculate, args: {expression: 2 + 3}}
  - {id: note, role: clerk, prompt: "Note ${price}"}
  - {id: ok, approve: "Go on?", needs: [note], timeout: 2d}
  - {id: total, tool: calculate, args: {expression: "${price} * 2"}, needs: [ok]}
  - {id: thanks, prompt: Thank them, needs: [total]}
result: ${total}
"""
OK = '  - {id: ok, approve: "Go on?", needs: [note]'
CHECK = "  - {id: check, tool: calculate, args: {expression: '1'}, needs: [note]%s}\n" + OK.replace(
    "note", "check"
)
NOTE = 'prompt: "Note ${price}"}'
RESUMES, REWORDED, NOT = "resumes", "needs_reworded", "will_not_resume"
EDITS = {
    "Change a step that has not begun": (RESUMES, {"* 2": "* 3", "Thank them": "Say thanks"}),
    "Add a step after the point reached, or beside it": (
        RESUMES,
        {"result:": "  - {id: more, prompt: Hi, needs: [price]}\nresult:"},
    ),
    "Remove or rename a step that has not begun": (RESUMES, {"id: thanks": "id: bye"}),
    "Change `result`, `description` or `name`": (
        RESUMES,
        {"result: ${total}": "result: ${thanks}", "name: order": "name: sale"},
    ),
    "Reorder the list of steps": (
        RESUMES,
        {
            "  - {id: thanks, prompt: Thank them, needs: [total]}\n": "",
            "steps:\n": "steps:\n  - {id: thanks, prompt: Thank them, needs: [total]}\n",
        },
    ),
    "Add a role": (RESUMES, {"roles: {": "roles: {boss: {}, "}),
    "Change a role's model": (RESUMES, {"goal: Be brief": "goal: Be brief, model: other"}),
    "Add `retries`, `undo` or `on_error` to a finished step": (
        RESUMES,
        {NOTE: NOTE[:-1] + ", retries: 2, undo: calculate, on_error: continue}"},
    ),
    "Change the `timeout` of a step that waits": (RESUMES, {"timeout: 2d": "timeout: 1"}),
    "Reword the open question": (RESUMES, {"Go on?": "Shall we?"}),
    "Add a step before the point reached, with `added`": (RESUMES, {OK: CHECK % ", added: check"}),
    "Remove a finished step, with `removed`": (RESUMES, {NOTE: NOTE[:-1] + ", removed: no-notes}"}),
    "Reword a finished step's prompt": (REWORDED, {"Note ${": "Write down ${"}),
    "Change the goal or the tools of a role that has spoken": (
        REWORDED,
        {"Be brief": "Be kind, tools: [calculate]"},
    ),
    "Add a step before the point reached": (NOT, {OK: CHECK % ""}),
    "Remove or rename a step that has begun": (NOT, {"id: note": "id: memo", "[note]": "[memo]"}),
    "Change a finished tool step's arguments": (NOT, {"2 + 3": "2 + 4"}),
    "Add a `when` that would have skipped a finished step": (NOT, {NOTE: NOTE[:-1] + ", when: price > 9}"}),
    "Remove or rename a role": (NOT, {"clerk": "aide"}),
}
OPTIONS = {"journal": "runs.db", "llm": ScriptedLLM(lambda _: "Noted.")}


def edited(changes, text=FLOW):
    for old, new in changes.items():
        assert old in text
        text = text.replace(old, new)
    Path("flow.yaml").write_text(text)
    return SOP.load("flow.yaml")


def paused_run():
    return run_sync(edited({}), **OPTIONS)


def unfinished(capsys, *more):
    capsys.readouterr()
    code = main(["replay", "--unfinished", "--journal", "runs.db", "--json", *more])
    return code, json.loads(capsys.readouterr().out)


def steps_run(result):
    return [event.step for event in result.events if event.kind == "step_started"]


@pytest.mark.parametrize("edit", slow_after(1, EDITS))
def test_the_check_foretells_what_a_resume_does(capsys, edit):
    paused, (outlook, changes) = paused_run(), EDITS[edit]
    sop = edited(changes)
    with open_store("runs.db") as store:
        before = store.info(paused.run_id)
        code, report = unfinished(capsys, "--target", "flow.yaml")
        assert store.info(paused.run_id) == before
    (trial,) = report["runs"]
    assert (trial["outlook"], code, trial["can_finish_as_stored"]) == (
        outlook,
        outlook == NOT,
        outlook == NOT,
    )

    def resumed(**flags):
        return anyio.run(lambda: resume(sop, paused.run_id, on_question=lambda _: True, **OPTIONS, **flags))

    if outlook != RESUMES:
        with pytest.raises(JournalError):
            resumed(reworded=outlook == NOT)
    assert resumed(reworded=outlook == REWORDED, stored_definition=outlook == NOT).ok


def test_the_docs_have_that_table():
    page = (Path(__file__).parents[2] / "docs/reference/deploy.md").read_text(encoding="utf-8")
    needs = {RESUMES: "Nothing", REWORDED: "`--reworded`", NOT: "`--stored-definition`"}
    assert [edit for edit, (outlook, _) in EDITS.items() if f"| {edit} | {needs[outlook]}" not in page] == []


def test_the_check_tries_only_the_target_s_unfinished_runs_and_says_why(capsys):
    broken, _ = paused_run(), run_sync(SOP("other", [{"id": "nap", "sleep": "1d"}]), **OPTIONS)
    run_sync(edited({}), on_question=lambda _: True, **OPTIONS)
    edited({"2 + 3": "2 + 4", "name: order": "name: renamed"})
    assert main(["replay", "--unfinished", "--target", "flow.yaml", "--journal", "runs.db"]) == 1
    out, err = capsys.readouterr()
    assert re.fullmatch(rf"{broken.run_id} will not resume.*2 \+ 3.*2 \+ 4.*--stored-definition.\n", out)
    assert "1 of other" in err
    code, report = unfinished(capsys)
    assert code == 1 and "Add --target" in report["runs"][0]["why"]


@pytest.mark.anyio
async def test_a_labelled_step_is_in_the_runs_that_have_not_got_so_far():
    first = {"steps:\n": "steps:\n  - {id: start, approve: Start}\n", "2 + 3}": "2 + 3}, needs: [start]"}
    early = await run(edited(first), **OPTIONS)
    far = await run(edited(first), on_question=lambda asked: asked.text == "Start" or None, **OPTIONS)
    finished = await run(edited(first), on_question=lambda _: True, **OPTIONS)
    sop = edited(first | {OK: CHECK % ", added: v2", NOTE: NOTE[:-1] + ", removed: v2}"})
    for paused, middle in ((early, "check"), (far, "note")):
        await resume(sop, paused.run_id, **OPTIONS)
        done = await resume(sop, paused.run_id, on_question=lambda _: True, **OPTIONS)
        assert steps_run(done) == ["start", "price", middle, "ok", "total", "thanks"]
    for old in (early, far, finished):
        assert not (await replay(sop, old.run_id, **OPTIONS)).divergence


@pytest.mark.anyio
async def test_a_run_keeps_to_its_stored_definition_and_its_nested_files():
    Path("inner.yaml").write_text(
        "steps: [{id: a, approve: One}, {id: b, approve: Two, needs: a}]\nresult: old"
    )
    first = await run(edited({}, "steps: [{id: all, sop: inner.yaml}]"), "Go", **OPTIONS)
    Path("inner.yaml").unlink()
    sop = edited({}, "steps: [{id: other, approve: Three}]")
    with pytest.raises(Diverged, match="stored_definition=True"):
        await resume(sop, first.run_id, **OPTIONS)
    await resume(sop, first.run_id, answers={first.pending[0].id: True}, stored_definition=True, **OPTIONS)
    assert (await resume(sop, first.run_id, on_question=lambda _: True, **OPTIONS)).answer == "old"
    assert not (await replay(sop, first.run_id, **OPTIONS)).divergence


@pytest.mark.anyio
async def test_a_runner_s_run_can_finish_on_its_stored_definition():
    async with Runner({"order": edited({})}, **OPTIONS) as runner:
        paused = await runner.result(await runner.submit("order"), paused=True)
    async with Runner({"order": edited({"2 + 3": "7"})}, **OPTIONS) as runner:
        await runner.resume(paused.run_id, answers={paused.pending[0].id: True}, stored_definition=True)
        assert (await runner.result(paused.run_id)).answer == "10"


@pytest.mark.anyio
async def test_an_sop_from_python_has_no_stored_definition():
    sop = SOP("flow", [{"id": "ok", "approve": "Go?"}])
    with pytest.raises(ConfigError, match="has no stored definition"):
        await resume(sop, (await run(sop, **OPTIONS)).run_id, stored_definition=True, **OPTIONS)


@tool(approval=True)
def pay(part: int) -> str:
    return f"paid{part}"


@tool
def screen() -> str:
    return "screened"


def payer(*, is_new):
    class Payer(Role):
        async def _act(self):
            context, done = self.rc.run, [await self.rc.run.wait_for("start")]
            for part in range(2):
                if is_new and context.changed("screening"):
                    done.append(await screen.run())
                done.append(await pay.run(part))
            return " ".join(done)

    return Payer()


@pytest.mark.anyio
@pytest.mark.parametrize("wrap", [lambda role: role, lambda role: Team([role])])
@pytest.mark.parametrize(
    ("was_past", "answer"), [(True, "go paid0 paid1"), (False, "go screened paid0 screened paid1")]
)
async def test_changed_is_false_only_in_a_run_that_had_passed_the_point(wrap, was_past, answer):
    run_id = (await run(wrap(payer(is_new=False)), "Go", **OPTIONS)).run_id
    if was_past:
        await resume(wrap(payer(is_new=False)), run_id, signals={"start": "go"}, **OPTIONS)
    result = await resume(
        wrap(payer(is_new=True)), run_id, signals={} if was_past else {"start": "go"}, **OPTIONS
    )
    while result.pending:
        result = await resume(
            wrap(payer(is_new=True)), run_id, answers={result.pending[0].id: True}, **OPTIONS
        )
    assert result.answer == answer
    assert not (await replay(wrap(payer(is_new=True)), run_id, **OPTIONS)).divergence


@pytest.mark.anyio
async def test_an_edit_never_silently_moves_a_deadline_or_refuses_a_taken_signal():
    flow = "steps: [{id: a, wait: go, on_error: continue}, {id: b, wait: paid, timeout: 30d, needs: a}]"
    first = await run(edited({}, flow), **OPTIONS)
    first = await resume(edited({}, flow), first.run_id, signals={"go": "abc"}, **OPTIONS)
    renamed = await resume(edited({"paid": "payment"}, flow), first.run_id, **OPTIONS)
    assert (renamed.waits[0].signal, renamed.due) == ("payment", first.due)
    for changes in ({"wait: paid, timeout: 30d": "sleep: 1d"}, {"wait: go": "wait: go, output: int"}):
        with pytest.raises(Diverged):
            await resume(edited(changes, flow), first.run_id, **OPTIONS)


def project(name):
    Path(name).mkdir()
    Path(name, "shared_name.py").write_text(f"def pay() -> str:\n    return '{name} paid'\n")
    Path(name, "flow.yaml").write_text(
        "steps: [{id: nap, sleep: 1d}, {id: pay, tool: 'shared_name:pay', needs: nap}]"
    )
    return f"{name}/flow.yaml"


def test_cron_gives_each_run_its_own_project_s_modules(clock, capsys):
    for name in ("invoice", "refund"):
        with forgetting_imports():
            main(["run", project(name), "Go", "-q", "--journal", "runs.db"])
    assert unfinished(capsys)[0] == 0
    clock.advance(days=2)
    assert main(["resume", "--due", "--json", "--journal", "runs.db"]) == 0
    answers = [json.loads(line)["answer"] for line in capsys.readouterr().out.splitlines()]
    assert answers == ["invoice paid", "refund paid"]


def test_two_modules_of_one_name_are_not_mixed_up():
    with forgetting_imports():
        SOP.load(project("invoice"))
        with pytest.raises(ConfigError, match=r"already has .*invoice.* under the name shared_name"):
            SOP.load(project("refund"))


def test_cron_resumes_no_run_on_another_target_s_code(clock, capsys):
    flow = "name: invoice\nsteps: [{id: hold, sleep: 1d}, {id: pay, approve: Pay, needs: hold}]"
    refund = run_sync(edited({"invoice": "refund", "id: pay": "id: repay"}, flow), **OPTIONS)
    invoice = run_sync(edited({}, flow), **OPTIONS)
    clock.advance(days=2)
    assert main(["resume", "--due", "--target", "./flow.yaml", "--journal", "runs.db"]) == 0
    out, err = capsys.readouterr()
    assert out == f"{invoice.run_id}: paused\n" and f"other targets: {refund.run_id}" in err


@pytest.mark.anyio
async def test_a_step_is_not_added_to_a_run_that_was_already_writing_off_its_blocked_steps():
    def build(*added):
        blocked = [Step(id=name, approve="Go on?", needs=["stop"]) for name in ("first", "second")]
        return SOP(steps=[*added, Step(id="stop", fail="Called off."), *blocked])

    whole = await run(build(), "Go.", journal="runs.db")
    first = next(event for event in whole.events if event.data.get("status") == "blocked")
    audit = Step(id="audit", approve="Audited?", added="add-audit")
    result = await resume(build(audit), cut(whole.run_id, first.seq), journal="runs.db")
    assert result.stop == whole.stop and not result.pending


@pytest.mark.anyio
async def test_a_step_that_was_added_during_a_wrap_up_stays_when_more_steps_are_allowed():
    def reply(request):
        has_counted = sum(message["role"] == "tool" for message in request.messages) > 1
        return "Done." if has_counted or not request.tools else call("add", a=1, b=2)

    def build(*added):
        last = Step(id="last", tool=add, args={"a": 0, "b": 0}, needs=["count", *(step.id for step in added)])
        return SOP(steps=[*added, Step(id="count", role=Role(tools=[add]), prompt="Count."), last])

    audit = Step(id="audit", tool=add, args={"a": 5, "b": 5}, added="add-audit")
    options = {"journal": "runs.db", "llm": ScriptedLLM(reply)}
    first = await run(build(), "", limits=Limits(max_steps=1), **options)
    crashed = cut(first.run_id, "cut_short")
    assert (await resume(build(audit), crashed, **options)).stop == "max_steps"
    done = await resume(build(audit), crashed, limits=Limits(max_steps=5), **options)
    assert done.ok and [e.args["a"] for e in done.events if e.kind == "tool_call"].count(5) == 1
