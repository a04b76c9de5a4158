import json
from pathlib import Path

import jsonschema
import pytest
import yaml

from rolecall import (
    SOP,
    Action,
    Approve,
    ConfigError,
    Environment,
    Limits,
    LongTermMemory,
    OpenAIChat,
    Role,
    Step,
    run_sync,
    tool,
)
from rolecall.actions.builtin import calculate
from rolecall.cli import main
from rolecall.guardrails import Block
from rolecall.testing import ScriptedLLM

SAMPLE = Path(__file__).parent / "samples" / "v1.yaml"
ARTICLE = Path(__file__).parents[2] / "examples" / "flows" / "article.yaml"


def write(text, name="flow.yaml"):
    Path(name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return name


def faults(text):
    with pytest.raises(ConfigError) as caught:
        SOP.load(write(text))
    return str(caught.value).splitlines()


def run_sample(sop):
    items = json.dumps([{"name": "茶", "price": 3}, {"name": "rice", "price": 10}])
    llm = ScriptedLLM({"clerk": [items], "judge": ["no", '"yes"']})
    result = run_sync(sop, "the basket", llm=llm, on_question=lambda question: Approve())
    assert (
        llm.requests[0]
        .messages[-1]["content"]
        .startswith("List what is in the basket. It costs $5, not ${this}.")
    )
    assert (result.output, result.ok, llm.unused) == ({"total": 27, "first": "茶"}, True, {})


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_the_version_1_sample_runs_however_it_was_saved(encoding, newline):
    run_sample(SOP.load(write(SAMPLE.read_text(encoding="utf-8").replace("\n", newline).encode(encoding))))


def test_an_sop_means_the_same_after_saving():
    SOP.load(SAMPLE).save("again.yaml")
    run_sample(SOP.load("again.yaml"))
    assert SOP.load("again.yaml").to_yaml() == Path("again.yaml").read_text(encoding="utf-8")


def test_ids_and_words_that_yaml_would_take_for_something_else_stay_text():
    Path("flow_tools.py").write_text("def same(value):\n    return value\n")
    text = """
steps:
  - &base {id: on, tool: "flow_tools:same", args: {value: [no, 007, 1.10, 2026-01-01, 12:30, true, ~]}}
  - {<<: *base, id: 1, args: {value: "${on.0}"}, needs: on}
  - {<<: *base, id: 结果, args: {value: ["${on}", "${1}"]}, when: "${1} == 'no'", needs: [1]}
"""
    assert run_sync(SOP.load(write(text)), "").output == [
        ["no", "007", "1.10", "2026-01-01", "12:30", True, None],
        "no",
    ]


def test_every_fault_is_reported_at_once_with_its_line_and_a_suggestion():
    found = faults("""\
roles:
  writer: {profil: Writer}
steps:
  - {id: draft, role: writter, prompt: "About ${inptu}"}
  - id: review
    role: writer
    promt: Review
    output: {verdict: [approve, revise]}
    repeat: {back_to: draft, until: "review.verdict == 'approve'"}
  - {id: draft, tool: calculat}
  - {id: sum, tool: calculate, args: {expresion: "${review.verdikt}"}}
  - {id: a, prompt: "${b}", when: "review.verdict == 'aprove'"}
  - {id: b, prompt: "${a} and ${ oops"}
""")
    expected = [
        (2, 'Unknown key "profil". Did you mean "profile"?'),
        (4, 'Unknown role "writter". Did you mean "writer"?'),
        (4, 'Unknown reference "inptu": no step has that id. Did you mean "input"?'),
        (7, 'Unknown key "promt". Did you mean "prompt"?'),
        (9, "The loop has no bound."),
        (10, "Duplicate id"),
        (10, 'Unknown tool "calculat". Did you mean "calculate"?'),
        (11, 'takes no "expresion". Did you mean "expression"?'),
        (11, "calculate needs expression"),
        (11, 'review has no field "verdikt". Did you mean "verdict"?'),
        (12, "is never 'aprove'. Did you mean \"approve\"?"),
        (12, "cycle, in which each step needs the next: a → b → a"),
        (13, "$${ for a literal"),
    ]
    for line, words in expected:
        assert any(fault.startswith(f"flow.yaml:{line}: ") and words in fault for fault in found), (
            words,
            found,
        )
    assert len(found) == len(expected), found


BOMB = "a0: &a0 [x, x, x, x, x, x, x, x, x]\n" + "".join(
    f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]\n" for n in range(1, 12)
)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "It is empty"),
        ("- a\n- b", 'a mapping with a list of "steps"'),
        ("step:\n  - {id: a}", 'Did you mean "steps"'),
        ("steps: []", "from 1 to"),
        ("steps: [{id: 1, prompt: x}, {id: b, prompt: y, when: \"1 == 'x'\"}]", "write ${1}"),
        ("roles: {w: {goal: 'On ${input}'}}\nsteps: [{id: a, prompt: x}]", "goal is plain text"),
        ("steps:\n  - just text", "Step number 1: Expected a mapping"),
        ("steps:\n  - {prompt: hi}", '"id" is missing'),
        ("steps:\n\t- {id: a}", "spaces, not tabs"),
        ("```yaml\nsteps: []\n```", "code fence"),
        ("name:\u00a0x\nsteps: []", "no-break"),
        ("steps:\n  - id: a\n    prompt：你好\n    role: x", "full-width"),
        ("steps:\n  - {id: a, prompt: ${input}}", "needs quotes"),
        ("steps:\n  - id: a\n    prompt: Note: this", "needs quotes"),
        ("steps:\n  - id: a\n    prompt: x\n    prompt: y", "given twice"),
        ("steps:\n  - {id: a, prompt: 你好}".encode("gbk"), "flow.yaml:2: It is not UTF-8"),
        ("steps:\n  - {id: a, prompt: '\x1b'}", "U+001B"),
        ("steps: !!python/object/apply:os.getcwd []", "has no meaning here"),
        ("steps: []\n---\nsteps: []", "second document"),
        ("version: 3\nsteps: []", "Upgrade"),
        ("steps:\n  - {id: a, sop: flow.yaml}", "includes itself"),
        ("steps:\n  - {id: a, sop: other.yaml}", 'no file "other.yaml"'),
        ("steps:\n  - {id: a, tool: 'nowhere_at_all:f'}", 'Cannot import "nowhere_at_all"'),
        ("steps:\n  - {id: a, prompt: x, tool: calculate, approve: y}", "both tool and approve"),
        (
            "steps:\n  - {id: a, prompt: x}\n  - {id: b, prompt: y, repeat: {back_to: a, max: 2}}",
            "does not depend",
        ),
        ("steps:\n  - {id: a, prompt: x, output: {n: itn}}", 'Did you mean "int"'),
        ("steps:\n  - {id: a, prompt: x, retries: many}", "retries: Input should be a valid integer"),
        pytest.param(BOMB, "aliases expanded", id="alias bomb"),
        pytest.param("steps: &a [*a]", "no finished anchor", id="alias cycle"),
        pytest.param("steps: " + "[" * 200 + "]" * 200, "nested too deeply", id="deep"),
        pytest.param("#" * 4_000_001, "too large", id="large"),
        pytest.param("steps: [" + "a," * 20_001 + "]", "at most 20,000 steps", id="many steps"),
    ],
)
def test_a_bad_file_gets_a_message_that_names_the_cause(text, words):
    assert words in "\n".join(faults(text))


def test_nested_files_cannot_multiply_past_the_step_limit():
    write("steps: [{id: a, prompt: x}]", "f0.yaml")
    for n in range(1, 9):
        write(f"steps: [{', '.join(f'{{id: s{k}, sop: f{n - 1}.yaml}}' for k in range(9))}]", f"f{n}.yaml")
    with pytest.raises(ConfigError, match="at most 20,000 steps"):
        SOP.load("f8.yaml")


def test_loops_that_overlap_without_nesting_are_refused():
    loop = "prompt: '${a}', repeat: {back_to: a, max: 2}"
    assert "overlaps" in faults(f"steps: [{{id: a, prompt: x}}, {{id: b, {loop}}}, {{id: c, {loop}}}]")[0]


def test_what_yaml_cannot_hold_is_not_silently_dropped():
    role = Role(name="R", permissions=lambda call: "deny")
    with pytest.raises(ConfigError, match="permissions"):
        SOP(steps=[Step(id="a", role=role, prompt="x")]).to_yaml()


def test_a_roles_handoffs_are_not_silently_dropped():
    role = Role(name="R", handoffs=[Role(name="Billing")])
    with pytest.raises(ConfigError, match="cannot hold"):
        SOP(steps=[Step(id="a", role=role, prompt="x")]).to_yaml()


def refund() -> str:
    """Refund the order."""
    return "Refunded."


@pytest.mark.parametrize(
    "options",
    [{}, {"approval": True}, {"sequential": True}, {"ends_turn": True}, {"description": "Pay back."}],
)
def test_a_tool_is_saved_as_its_function_only_if_that_gives_the_same_tool(options):
    saved = yaml.safe_load(SOP(steps=[Step(id="a", tool=tool(refund, **options))]).to_yaml())
    assert saved["steps"][0]["tool"] == ("refund" if options else f"{__name__}:refund")


class Clerk(Role):
    shop: str = "Oslo"


def test_a_subclassed_role_is_saved_with_its_permissions_or_not_at_all():
    def saved(**fields):
        return SOP(
            steps=[Step(id="a", role=Clerk(permissions={"*": "deny"}, **fields), prompt="x")]
        ).to_yaml()

    assert yaml.safe_load(saved())["roles"]["Clerk"]["permissions"] == {"*": "deny"}
    with pytest.raises(ConfigError, match="cannot hold"):
        saved(shop="Paris")


def saved_and_loaded(role, **options):
    SOP(steps=[Step(id="a", role=role, prompt="x")]).save("saved.yaml")
    return SOP.load("saved.yaml", **options).__checked__.makers[role.name]()


KEPT = {
    "profile": "Seller",
    "goal": "Sell",
    "constraints": "No credit",
    "desc": "You work in Oslo.",
    "system_prompt": "Sell.",
    "mode": "cot",
    "limits": Limits(max_steps=None),
    "permissions": {"*": "deny"},
    "is_human": True,
    "memory_tokens": 500,
    "max_react_loop": 3,
}
REFUSED = {
    "actions": [Action(name="Sell")],
    "output": int,
    "long_term": LongTermMemory("memory.db"),
    "handoffs": [Role(name="Other")],
    "hooks": [Block(lambda text: False)],
    "system_prompt": lambda context: "Sell.",
    "mode": SOP(steps=[Step(id="a", prompt="x")]),
}


def test_saving_knows_every_field_of_a_role():
    tested_below, unused_in_an_sop = {"tools", "llm"}, {"watch", "watch_all", "listen"}
    assert Role.model_fields.keys() - KEPT.keys() - REFUSED.keys() - tested_below - unused_in_an_sop == {
        "name",
        "rc",
    }


@pytest.mark.parametrize("key", KEPT)
@pytest.mark.parametrize("cls", [Role, Clerk])
def test_a_roles_setting_is_there_after_saving_and_loading(cls, key):
    role = saved_and_loaded(cls(name="A", **{key: KEPT[key]}))
    assert getattr(role.rc if key == "max_react_loop" else role, key) == KEPT[key]
    is_new_key = key in ("desc", "memory_tokens", "max_react_loop")
    assert Path("saved.yaml").read_text().startswith("version: 2" if is_new_key else "version: 1")


@pytest.mark.parametrize("key", REFUSED)
def test_saving_names_the_setting_that_it_cannot_write(key):
    with pytest.raises(ConfigError, match=f"cannot hold: .*{key}"):
        saved_and_loaded(Role(name="A", **{key: REFUSED[key]}))


class Refunder(Role):
    goal: str = "Refund"
    tools: list = [refund]
    limits: Limits | None = Limits(max_steps=2)


def test_a_role_that_takes_away_what_its_class_gives_does_not_get_it_back():
    assert saved_and_loaded(Refunder(goal="")).goal == ""
    for key, value in (("tools", []), ("limits", None)):
        with pytest.raises(ConfigError, match=f"cannot hold: {key}"):
            saved_and_loaded(Refunder(**{key: value}))


@pytest.mark.parametrize("cls", [Role, Refunder])
def test_a_roles_tool_with_options_is_saved_by_name_and_given_to_load(cls):
    careful = tool(refund, description="Pay back.", approval=True)
    with pytest.raises(ConfigError, match='Unknown tool "refund"'):
        saved_and_loaded(cls(name="A", tools=[careful]))
    assert saved_and_loaded(cls(name="A", tools=[careful]), tools=[careful]).tools == [careful]


CAREFUL = tool(refund, approval=True)


@pytest.mark.parametrize(
    ("step", "tools"),
    [
        (Step(id="a", tool=CAREFUL), [refund]),
        (Step(id="a", tool=CAREFUL, role=Role(name="A", tools=[refund])), []),
        (Step(id="a", prompt="x", undo=CAREFUL), [refund]),
        (Step(id="a", prompt="x", role=Role(name="A", tools=[CAREFUL])), [refund]),
        (Step(id="a", sop=SOP(steps=[Step(id="b", tool=CAREFUL)], tools=[refund])), []),
    ],
)
def test_a_tool_is_not_saved_under_a_name_that_would_load_another(step, tools):
    with pytest.raises(ConfigError, match='another tool named "refund"'):
        SOP(steps=[step], tools=tools).to_yaml()


def test_saving_warns_if_load_could_not_tell_two_tools_apart():
    inner = SOP(steps=[Step(id="b", tool=tool(refund, idempotent=True))])
    with pytest.warns(UserWarning, match='share a name: "refund"'):
        SOP(steps=[Step(id="a", tool=CAREFUL), Step(id="inner", sop=inner)]).to_yaml()


@pytest.mark.filterwarnings("error")
def test_one_role_may_need_approval_for_a_tool_that_another_calls_freely():
    boss, clerk = Role(name="Boss", tools=[refund]), Role(name="Clerk", tools=[CAREFUL])
    alike = tool(refund, approval=True)
    SOP(steps=[Step(id="a", role=boss, tool=refund), Step(id="b", role=clerk, tool=alike)]).save("saved.yaml")
    result = run_sync(SOP.load("saved.yaml", tools=[CAREFUL]), "Go.", journal="runs.db")
    assert [question.role for question in result.pending] == ["Clerk"]


@pytest.mark.filterwarnings("error")
def test_sets_of_tools_that_a_file_names_do_not_clash():
    roles = {"A": {"tools": ["files:."]}, "B": {"tools": ["files:.."]}}
    steps = [Step(id=name, role=name, tool="list_files") for name in roles]
    assert yaml.safe_load(SOP(steps=steps, roles=roles).to_yaml())["roles"] == roles


@pytest.mark.parametrize("around", ["a{}b", "a{}b\nc", "a {} b\n"])
@pytest.mark.parametrize("line_break", ["\x85", "\u2028", "\u2029", "\r"])
def test_an_unusual_line_break_is_there_after_saving_and_loading(line_break, around):
    SOP(steps=[Step(id="a", prompt=around.format(line_break))]).save("saved.yaml")
    assert SOP.load("saved.yaml").steps[0].prompt == around.format(line_break)


@pytest.mark.parametrize("result", [0, False, "", []])
def test_an_empty_result_is_saved(result):
    SOP(steps=[Step(id="a", prompt="x")], result=result).save("saved.yaml")
    assert SOP.load("saved.yaml").result == result


@pytest.mark.parametrize(
    ("keywords", "warning"),
    [
        ({"env": Environment()}, "env"),
        ({"roles": [Role(name="A", llm=ScriptedLLM())]}, "is not saved"),
        ({"roles": [Role(name="A", llm=OpenAIChat("small", temperature=0))]}, "only by its name"),
        ({"roles": [Role(name="A", tools=[tool(calculate, approval=True)])]}, "default settings"),
    ],
)
def test_saving_warns_of_what_it_leaves_out(keywords, warning):
    with pytest.warns(UserWarning, match=warning):
        SOP(steps=[Step(id="a", prompt="x")], **keywords).to_yaml()


@pytest.mark.parametrize("path", sorted(ARTICLE.parent.glob("*.yaml")), ids=lambda path: path.stem)
def test_check_has_no_warning_for_an_example(path, capsys):
    assert main(["check", str(path)]) == 0
    assert capsys.readouterr().out == f"{path}: no faults found.\n"


def test_check_exits_with_one_on_faults(capsys):
    assert main(["check", str(ARTICLE)]) == 0
    assert main(["check", write("steps:\n  - {id: a, prompt: '${b}'}")]) == 1
    assert "flow.yaml:2:" in capsys.readouterr().out


def test_graph_draws_an_sop_with_its_text_escaped(capsys):
    text = """
steps:
  - {id: end, prompt: x}
  - id: b
    approve: y
    when: end == '"]<b>'
    repeat: {back_to: end, until: b.approved, max: 2}
"""
    assert main(["graph", write(text)]) == 0
    assert capsys.readouterr().out.splitlines() == [
        "flowchart TD",
        '  s0["end"]',
        "  s1{{\"b<br/>when end == '#34;]#60;b#62;'\"}}",
        "  s0 --> s1",
        '  s1 -.->|"until b.approved<br/>at most 2 times"| s0',
    ]


def test_check_and_graph_read_a_teams_wiring(capsys):
    write(
        "from rolecall import Role, Team\nteam = Team([Role('A'), Role('B', watch='A'), Role('C', watch='Z')])",
        "wired.py",
    )
    assert main(["graph", "wired.py:team"]) == 0
    assert 'r0 -->|"A"| r1' in capsys.readouterr().out
    assert main(["check", "wired.py:team"]) == 1
    assert "C watches Z" in capsys.readouterr().out


def test_the_schema_accepts_good_files_and_rejects_an_unknown_key(capsys):
    assert main(["schema"]) == 0
    validator = jsonschema.Draft202012Validator(json.loads(capsys.readouterr().out))
    for path in (SAMPLE, ARTICLE):
        validator.validate(yaml.safe_load(path.read_text(encoding="utf-8")))
    assert not validator.is_valid({"steps": [{"id": "a", "promt": "x"}]})
