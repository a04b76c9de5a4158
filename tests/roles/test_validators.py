"""Whatever an output's validator raises, the model is asked again. The models are scripted."""

import pytest
from pydantic import BaseModel, field_validator

from rolecall import SOP, Action, Hook, OutputError, Role, RunError, Step, run
from rolecall.testing import ScriptedLLM
from tests.kit import add, doing, last, saying

pytestmark = pytest.mark.anyio
BAD, GOOD = {"postcode": None}, {"postcode": "zz1 9zz"}


class Address(BaseModel):
    postcode: str

    @field_validator("postcode", mode="before")
    @classmethod
    def tidy(cls, value):
        return value.upper()


@pytest.mark.parametrize(
    "make",
    [
        lambda: Role(output=Address),
        lambda: Role(output=Address, tools=[add]),
        lambda: Role(output=Address, actions=[Action(name="Read", instruction="Read it.")]),
        lambda: doing(lambda role: role.llm.aask("Where?", output=Address)),
        lambda: SOP(name="s", steps=[Step(id="read", prompt="Read it.", output=Address)]),
    ],
)
async def test_the_model_is_told_what_the_validator_raised(make):
    llm = ScriptedLLM([BAD, GOOD])
    assert (await run(make(), "Extract it.", llm=llm)).output.postcode == "ZZ1 9ZZ"
    assert "AttributeError: 'NoneType' object has no attribute 'upper'" in last(llm)


async def test_a_roles_own_value_that_trips_it_is_restated():
    async def job(role):
        return BAD

    assert (
        await run(doing(job, output=Address), "Go.", llm=ScriptedLLM([GOOD]))
    ).output.postcode == "ZZ1 9ZZ"


async def test_after_three_replies_the_error_names_the_cause():
    with pytest.raises(RunError, match="AttributeError") as caught:
        await run(Role(output=Address), "Go.", llm=ScriptedLLM([BAD] * 3))
    assert isinstance(caught.value.__cause__, OutputError)


async def test_a_hooks_text_that_trips_it_stays_text():
    class Blank(Hook):
        async def on_output(self, message, context):
            return '{"postcode":null}'

    result = await run(saying("A", '{"postcode": "a"}', output=Address), "Go.", hooks=[Blank()])
    assert result.output == '{"postcode":null}'
