import os

from clerk import ANSWER

from rolecall import Role, run_sync
from rolecall.actions.mcp import MCPServer
from rolecall.testing import ScriptedLLM, call

settings = {name: os.environ[name] for name in ("OPENAI_BASE_URL", "OPENAI_MODEL")}
served = MCPServer("rolecall", ["mcp", "clerk.py:clerk"], env=settings)
llm = ScriptedLLM([call("Clerk", task="How much?"), lambda request: request.messages[-1]["content"]])
assert run_sync(Role(tools=[served]), "Ask the clerk.", llm=llm).answer == ANSWER
