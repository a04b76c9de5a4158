import sys

import pytest

from rolecall.cli.targets import Factory

ROLES = """
    from actions import Echo
    from rolecall import Role, Team

    class Parrot(Role):
        actions: list = [Echo]

    parrot = Parrot()
    team = Team([Parrot(name="One")])
    number = 3

    def make():
        return Parrot()

    async def make_later():
        return Parrot()

    def needs(size):
        return Parrot()

    def forgets():
        Parrot()

    def breaks():
        return {}["missing"]
"""
ACTIONS = """
    import os
    from rolecall import Action

    class Echo(Action):
        async def run(self, history):
            print("noise")
            return history[-1].content.upper() + "!" * (1 // len(history[-1].content.strip("0")))
"""


@pytest.fixture
def project(write):
    for folder in ("", "away/", "我的 项目/"):
        write(f"{folder}roles.py", ROLES)
        write(f"{folder}actions.py", ACTIONS)
    for name in ("json.py", "my-team.v2.py"):
        write(f"away/{name}", ROLES)
    write("pack/__init__.py", "")
    write("pack/actions.py", ACTIONS)
    write("pack/crew.py", ROLES.replace("from actions", "from .actions"))


@pytest.mark.parametrize(
    "spec",
    [
        *(f"roles.py:{name}" for name in ("parrot", "Parrot", "team", "make", "make_later")),
        *("roles.py", "roles:make", "away/roles.py:make", "我的 项目/roles.py:make", "away/json.py:make"),
        *("away/my-team.v2.py:make", "pack/crew.py:make", "pack.crew:make"),
    ],
)
def test_each_form_of_target_runs_and_what_it_prints_stays_off_stdout(cli, project, spec):
    done = cli("run", spec, "hello", "--no-journal")
    assert (done.code, done.out) == (0, "HELLO\n") and "noise" in done.err


@pytest.mark.parametrize(
    ("spec", "said"),
    [
        ("role.py:make", 'Did you mean "roles.py"?'),
        ("nowhere.deep:make", 'no module "nowhere.deep"'),
        ("roles.py:parot", 'Did you mean "parrot"?'),
        ("roles.py:number", "Its type is int"),
        ("roles.py:needs", "'size'"),
        ("roles.py:forgets", "returned None"),
        ("roles.py:breaks", 'roles.py, line 25: return {}["missing"]'),
        ("actions.py", "has no Role, Team or SOP"),
        ("broken.py:x", "broken.py, line 2"),
        ("imports.py:x", "No module named 'not_installed'"),
        ("script.py:x", "__main__"),
        ("flow.yaml", 'no file "flow.yaml"'),
    ],
)
def test_a_target_that_cannot_be_loaded_is_explained(cli, project, write, spec, said):
    write("broken.py", "x = 1\ndef (:\n")
    write("imports.py", "import not_installed")
    write("script.py", "import sys; sys.exit(0)")
    done = cli("run", spec, "hello")
    assert done.code == 2 and said in done.err and "Traceback" not in done.err


def test_an_error_in_a_role_names_its_line_and_debug_adds_the_traceback(cli, project):
    done = cli("run", "roles.py:make", "0")
    assert done.code == 1 and "ZeroDivisionError" in done.err and "actions.py, line 8" in done.err
    assert "Traceback" not in done.err
    assert "Traceback" in cli("run", "roles.py:make", "0", "--debug").err


def test_a_factory_gives_a_fresh_target_each_time(write, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    write(
        "fresh_one.py", "from rolecall import Role\nrole = Role('A')\nasync def make(name): return Role(name)"
    )
    factory = Factory("fresh_one.py:role", fresh=True)
    assert factory() is not factory() and factory().name == "A"
    assert Factory("fresh_one.py:role")() is sys.modules["fresh_one"].role
    assert Factory("fresh_one.py:make", {"name": "B"}, fresh=True)().name == "B"
    del sys.modules["fresh_one"]


def test_an_sop_file_runs_and_shows_its_steps(cli, server, write):
    write(
        "flow.yaml",
        """
        name: note
        roles: {writer: {profile: Writer}}
        steps:
          - {id: draft, role: writer, prompt: "Write about ${input}."}
          - {id: sign_off, approve: "Publish? ${draft}"}
        result: ${draft}
        """,
    )
    server.script(["Rain falls."])
    paused = cli("run", "flow.yaml", "rain", "--json")
    assert "draft done" in paused.err and "sign_off" in paused.err
    assert cli("resume", "last", "--approve", paused.json["pending"][0]["id"])[:2] == (0, "Rain falls.\n")


def test_private_messages_are_marked_and_hidden_from_other_roles(cli, write):
    write(
        "spies.py",
        """
        from rolecall import Action, Message, Role, Team

        class Whisper(Action):
            async def run(self, history):
                return Message("the secret", send_to="B")

        class Nod(Action):
            async def run(self, history):
                return "nods"

        others = [Role("B", actions=[Nod], watch=[]), Role("C", actions=[Nod])]
        team = Team([Role("A", actions=[Whisper]), *others])
        """,
    )
    err = cli("run", "spies.py", "go").err
    assert "private      to B: the secret" in err and err.count("the secret") == 1
    assert "the secret" in cli("show", "last", "--as", "B").out
    assert "the secret" not in cli("show", "last", "--as", "C").out
