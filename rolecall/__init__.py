"""Teams of LLM roles that think, act and survive a crash."""

from importlib import import_module
from typing import TYPE_CHECKING

__version__ = "0.1.0"
__all__ = [
    "LLM",
    "SOP",
    "Action",
    "ActionStep",
    "Approve",
    "Cache",
    "ConfigError",
    "Diverged",
    "Embeddings",
    "Environment",
    "Event",
    "Executor",
    "FinalAnswer",
    "JournalError",
    "Limits",
    "LongTermMemory",
    "Memory",
    "Message",
    "ModelError",
    "ModelRequest",
    "ModelResponse",
    "Observation",
    "OpenAIChat",
    "OutputError",
    "Plan",
    "PlanExecute",
    "Planner",
    "Question",
    "ReAct",
    "Refuse",
    "Repeat",
    "Replanner",
    "Reply",
    "Role",
    "RoleReactMode",
    "RolecallError",
    "RunContext",
    "RunError",
    "RunResult",
    "RunTaken",
    "Step",
    "StopReason",
    "Team",
    "Thought",
    "Tool",
    "ToolCall",
    "ToolError",
    "Usage",
    "UserRequirement",
    "fork",
    "replay",
    "resume",
    "run",
    "run_sync",
    "stream",
    "tool",
]
_HOMES = {
    "actions": ["Action", "Cache", "FinalAnswer", "Tool", "UserRequirement", "tool"],
    "memory": ["LongTermMemory"],
    "environment": ["Environment", "Team"],
    "errors": [
        "ConfigError",
        "Diverged",
        "JournalError",
        "ModelError",
        "OutputError",
        "RolecallError",
        "RunError",
        "RunTaken",
        "ToolError",
    ],
    "journal.events": ["Event"],
    "limits": ["Limits", "StopReason"],
    "llm.base": ["LLM"],
    "llm.embeddings": ["Embeddings"],
    "llm.openai_chat": ["OpenAIChat"],
    "model_types": ["ModelRequest", "ModelResponse", "ToolCall"],
    "messages": ["Message"],
    "questions": ["Approve", "Question", "Refuse", "Reply"],
    "roles": [
        "Executor",
        "Memory",
        "Plan",
        "PlanExecute",
        "Planner",
        "ReAct",
        "Replanner",
        "Role",
        "RoleReactMode",
    ],
    "runtime.context": ["RunContext"],
    "runtime.resume": ["fork", "replay", "resume"],
    "runtime.result": ["ActionStep", "Observation", "RunResult", "Thought"],
    "runtime.runner": ["run", "run_sync", "stream"],
    "observe.usage": ["Usage"],
    "sops": ["SOP", "Repeat", "Step"],
}

if TYPE_CHECKING:
    from rolecall.actions import Action, Cache, FinalAnswer, Tool, UserRequirement, tool
    from rolecall.environment import Environment, Team
    from rolecall.errors import (
        ConfigError,
        Diverged,
        JournalError,
        ModelError,
        OutputError,
        RolecallError,
        RunError,
        RunTaken,
        ToolError,
    )
    from rolecall.journal.events import Event
    from rolecall.limits import Limits, StopReason
    from rolecall.llm.base import LLM
    from rolecall.llm.embeddings import Embeddings
    from rolecall.llm.openai_chat import OpenAIChat
    from rolecall.memory import LongTermMemory
    from rolecall.messages import Message
    from rolecall.model_types import ModelRequest, ModelResponse, ToolCall
    from rolecall.observe.usage import Usage
    from rolecall.questions import Approve, Question, Refuse, Reply
    from rolecall.roles import (
        Executor,
        Memory,
        Plan,
        PlanExecute,
        Planner,
        ReAct,
        Replanner,
        Role,
        RoleReactMode,
    )
    from rolecall.runtime.context import RunContext
    from rolecall.runtime.result import ActionStep, Observation, RunResult, Thought
    from rolecall.runtime.resume import fork, replay, resume
    from rolecall.runtime.runner import run, run_sync, stream
    from rolecall.sops import SOP, Repeat, Step
else:

    def __getattr__(name: str) -> object:
        """A name is imported at first use, so that the command line and the pytest plugin start at once."""
        for module, names in _HOMES.items():
            if name in names:
                return getattr(import_module(f"rolecall.{module}"), name)
        raise AttributeError(f"module 'rolecall' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return __all__
