import subprocess
import sys
from pathlib import Path

import pytest

from rolecall.testing import FakeServer
from tests.scenarios import test_company, test_debate, test_research, test_werewolf

COMMAND = [sys.executable, "-c", "import sys, rolecall.cli; sys.exit(rolecall.cli.main())"]
PLAYS = {
    "werewolf": (["--seed", "2"], test_werewolf.erratic(2), "Day 1"),
    "company": (["Add"], test_company.scripted({"adder.py": test_company.BUG}), "It subtracts."),
    "debate": (["x", "--side", "Tea", "--side", "Water"], test_debate.scripted, "Tea speech 2"),
    "research": (["?", "--documents", "../notes"], test_research.scripted(test_research.GOOD), "Passages:"),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", PLAYS)
def test_a_killed_play_resumes_to_the_same_answer(name):
    words, script, moment = PLAYS[name]
    Path("notes").mkdir()
    Path("notes/tower.md").write_text("The tower is 330 metres tall.")
    victims = []

    def reply(request):
        if victims and moment in str(request.messages):
            victims.pop().kill()
        return script(request)

    def start(folder, *words):
        Path(folder).mkdir(exist_ok=True)
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE}
        return subprocess.Popen([*COMMAND, *words], cwd=folder, text=True, **pipes)

    with FakeServer(reply) as server:
        play = ["play", name, *words, "-q", "--model", "scripted", "--base-url", server.base_url]
        whole, calls = start("whole", *play).communicate(timeout=120)[0], len(server.requests)
        victims.append(killed := start("killed", *play))
        assert killed.communicate(timeout=120)[0] == "" and killed.returncode == -9
        run_id = start("killed", "runs").communicate(timeout=120)[0].splitlines()[1].split()[0]
        resumed = start("killed", "resume", run_id, "-q").communicate(timeout=120)[0]
        assert resumed.replace("/killed/", "/whole/") == whole != ""
        assert len(server.requests) == 2 * calls + 1  # only the call in flight is made again
