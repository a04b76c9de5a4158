"""Programs written against release 0.1.0. A role gives up a model call, and then pauses inside nested work."""

import asyncio

import anyio

from rolecall import SOP, Role, Step, tool
from rolecall.testing import ScriptedLLM, call

NAMES = ("role", "tasks", "sop", "mode")


@tool(approval=True)
def pay() -> str:
    """Pay."""
    return "Paid."


def clerk(name="Clerk"):
    return Role(name=name, tools=[pay])


def workflow():
    return SOP("paying", [Step(id="pay", role=clerk(), prompt="Pay.")])


class Impatient(Role):
    nested: str

    async def _react(self):
        with anyio.move_on_after(0.05):
            await self.llm.aask("Take your time.")
        match self.nested:
            case "role":
                return (await clerk().run("Pay.")).content
            case "tasks":
                replies = await asyncio.gather(clerk("A").run("Pay."), clerk("B").run("Pay."))
                return replies[-1].content
            case "sop":
                return (await workflow().run("Go.")).answer
            case "mode":
                return await super()._react()


async def reply(request):
    last = request.messages[-1]
    if last["content"] == "Take your time.":
        await anyio.sleep_forever()
    return last["content"] if last["role"] == "tool" else call("pay")


def build(name):
    """The role of this name, and its scripted model."""
    return Impatient(nested=name, mode=workflow() if name == "mode" else "react"), ScriptedLLM(reply)
