"""What the core's tests share."""

from pydantic import BaseModel

from rolecall import Action, Role, tool


@tool
async def add(a: int, b: int) -> int:
    """Add two numbers."""
    return a + b


class Vote(BaseModel):
    name: str


class Say(Action):
    text: str = "said"

    async def run(self, history):
        return self.text


def doing(job, name="Doer", **fields):
    """A role whose turn is `await job(role)`."""

    class Doer(Role):
        async def _act(self):
            return await job(self)

    return Doer(name=name, **{"actions": [Say], **fields})


def saying(name, text=None, **fields):
    return Role(name=name, actions=[Say(text=text or f"from {name}")], **fields)


def contents(messages):
    return [message.content for message in messages]


def prompt(request):
    return "\n".join(str(message["content"]) for message in request.messages)


def last(llm, index=-1):
    return llm.requests[index].messages[-1]["content"]


def observations(result):
    return [step.text for step in result.trace if step.kind == "observation"]


def assert_calls_have_results(messages):
    waiting = []
    for message in messages:
        if message["role"] == "tool":
            assert message["tool_call_id"] == waiting.pop(0)
        else:
            assert not waiting
            waiting = [call["id"] for call in message.get("tool_calls", ())]
            assert len(set(waiting)) == len(waiting)
    assert not waiting
