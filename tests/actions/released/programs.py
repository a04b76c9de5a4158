"""Programs whose tools release 0.1.0 described or checked otherwise. Their model is scripted.

Never change one: the samples beside this file were recorded from it, by running it under that release.
"""

import json
import sys
from datetime import date
from functools import partial
from pathlib import Path
from typing import Annotated

from pydantic import BaseModel, ConfigDict

from rolecall import Approve, Executor, Planner, ReAct, Replanner, Role, Team, Tool, run, tool
from rolecall.actions.mcp import MCPServer
from rolecall.testing import call


def height(point: tuple[float, float], unit: Annotated[str, "m or ft"] = "m") -> int:
    """The height of a place.

    Args:
        point: Latitude and longitude.

    Returns:
        The height above the sea.
    """
    return 12


class Stay(BaseModel):
    model_config = ConfigDict(strict=True)
    arrive: date


def reserve(stay: Stay) -> str:
    return "Reserved."


def invoices(customer: str, **filters: str) -> str:
    return f"Those of {customer}."


def total(*numbers: float) -> float:
    return sum(numbers)


@tool(approval=True)
def pay() -> str:
    return "Paid."


EITHER = {"properties": {"id": {"type": "string"}}, "anyOf": [{"required": ["id"]}, {"required": ["url"]}]}
TOOLS = [
    height,
    Tool.from_schema({"name": "ticket", "parameters": EITHER}, lambda **args: "Open."),
    reserve,
    partial(invoices, customer="c-1"),
    pay,
    total,
    tool(partial(invoices, customer="c-1"), name="cancel", approval=True),
]
CALLS = [("height", {"point": "here"}), ("height", {"point": [1, 2]}), ("ticket", {"id": "7"}), ("pay", {})]
PLAN = [
    {"id": "1", "task": "Look", "tool": "height", "args": {"point": [1, 2]}},
    {"id": "2", "task": "Pay", "tool": "pay", "needs": ["1"]},
]
RECHECKED = [call("reserve", stay={"arrive": "2031-05-06"}), call("invoices", customer="c-2")]

# By name: the role's mode, and the model's replies.
PROGRAMS = {
    "native": ("react", [*(call(name, **args) for name, args in CALLS), "Done."]),
    "text": (
        ReAct(protocol="text"),
        [
            *(f"Action: {name}\nAction Input: {json.dumps(args)}" for name, args in CALLS),
            "Final Answer: Done.",
        ],
    ),
    "plan": ("plan_and_act", [json.dumps(PLAN), "FINISH: Done."]),
    "team_plan": (None, [json.dumps(PLAN), "FINISH: Done."]),
    "rechecked": ("react", [*RECHECKED, RECHECKED, call("pay"), "Done."]),
    "replaced": ("react", [call("cancel", customer="c-2"), "Done."]),
}


def build(name):
    if name == "team_plan":
        return Team(roles=[Planner(), Executor(tools=TOOLS), Replanner()])
    return Role(name="Clerk", tools=TOOLS, mode=PROGRAMS[name][0])


async def two_turns(llm):
    """The second goes over a new connection to an MCP server."""
    server = Path(__file__).parents[1] / "mcp" / "plain_server.py"
    shopper = Role(name="Clerk", tools=[MCPServer(sys.executable, ["-S", server, "shop"])], llm=llm)
    return [(await run(shopper, task)).answer for task in ("Add a kettle.", "Buy it.")]


def approve(question):
    return Approve()
