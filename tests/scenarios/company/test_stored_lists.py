"""The lists that the company keeps in files. The samples are never written again, and the models are scripted."""

import json
from pathlib import Path

import pytest

from rolecall import ConfigError, RunError, resume, run
from rolecall.scenarios.company import QA, make_team
from rolecall.scenarios.company.folders import request_in
from rolecall.scenarios.company.installing import VENV, installed
from rolecall.testing import ScriptedLLM, call
from tests.scenarios.company.script import approve, put, scripted

pytestmark = pytest.mark.anyio
SAMPLES = Path(__file__).with_name("samples")
STAMP = ".venv/rolecall-packages.json"
NEWER = '{"version": 2, "packages": {}}'


@pytest.fixture(autouse=True)
def companys_folder():
    put({".company.json": '{"version": 2}'})


def request():
    return request_in(Path("p").resolve(), "id")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("sample", ["packages_unversioned.json", "packages_v1.json"])
def test_each_kept_sample_of_the_installed_packages_is_read(sample, encoding):
    put({STAMP: (SAMPLES / sample).read_text().encode(encoding)})
    assert installed(request(), VENV) == ["six==1.16.0", "pytest"]


def test_the_kept_samples_of_a_requests_lists_are_read():
    for kind in ("touched", "refused"):
        put({f".rolecall/requests/id/{kind}.json": (SAMPLES / f"{kind}_v1.json").read_bytes()})
    put({"adder.py": "changed", "mine.py": "not touched"})
    assert list(request().changes()) == ["adder.py"]
    assert request().was_refused("six==1.16.0, pytest") and not request().was_refused("six")


@pytest.mark.parametrize("folder", [".venv", "node_modules", ".rolecall/.venv"])
def test_a_newer_list_of_packages_is_refused_before_any_model_call(folder):
    put({".venv/pyvenv.cfg": "", f"{folder}/rolecall-packages.json": NEWER})
    with pytest.raises(ConfigError, match=r"rolecall-packages\.json has format version 2.*Upgrade rolecall"):
        make_team("p")


@pytest.mark.parametrize("data", [b"", b'["six', b"\xff", b'"six"', b"[1]", b'{"version": 1}', b'{"six": 1}'])
def test_a_damaged_list_of_packages_is_named_with_what_to_do(data):
    put({STAMP: data})
    with pytest.raises(ConfigError, match=r"rolecall-packages\.json is damaged .* Delete .*\.venv, and"):
        make_team("p")


async def test_a_role_alone_does_not_install_over_a_newer_environment():
    put({STAMP: NEWER, "requirements.txt": "six"})
    llm = ScriptedLLM([call("run_tests"), "Done."])
    await run(QA(folder="p"), "Test it.", llm=llm, on_question=approve)
    assert "Upgrade rolecall" in llm.requests[-1].messages[-1]["content"]
    assert Path("p", STAMP).read_text() == NEWER


@pytest.mark.slow
async def test_a_resume_that_meets_a_newer_list_pays_nothing_and_can_be_tried_again():
    def go_on(llm):
        return resume(make_team("p"), "r", llm=llm, journal="runs.db", on_question=approve)

    failing = ScriptedLLM(scripted(ProjectManager=lambda _: ConnectionError("the line is down")))
    with pytest.raises(RunError, match="the line is down"):
        await run(make_team("p"), "Add", llm=failing, journal="runs.db", run_id="r")
    (file,) = Path("p/.rolecall/requests").glob("*/touched.json")
    written = file.read_text()
    assert json.loads(written) == {"version": 1, "items": ["docs/requirements.md", "docs/design.md"]}
    file.write_text(NEWER)
    with pytest.raises(RunError, match=r"touched\.json has format version 2"):
        await go_on(llm := ScriptedLLM(scripted()))
    assert not llm.requests
    file.write_text(written)
    result = await go_on(llm)
    assert result.output.ok and len(llm.requests) == result.usage.model_calls - 2
