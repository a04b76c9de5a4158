"""Teams of LLM roles that think, act and survive a crash."""

from importlib import import_module
from typing import TYPE_CHECKING

__version__ = "0.2.0"
__all__ = [
    "LLM",
    "SOP",
    "Action",
    "ActionStep",
    "AnswerTaken",
    "AnthropicChat",
    "Approve",
    "Blocked",
    "Budget",
    "Cache",
    "ConfigError",
    "ContextOverflow",
    "Diverged",
    "Embeddings",
    "Environment",
    "Event",
    "Executor",
    "Failure",
    "FinalAnswer",
    "GroupChat",
    "Hook",
    "JournalError",
    "Limits",
    "LongTermMemory",
    "Memory",
    "Message",
    "MissingExtra",
    "Mode",
    "ModelError",
    "ModelRequest",
    "ModelResponse",
    "NoSuchRun",
    "NotServed",
    "Observation",
    "OpenAIChat",
    "OpenAIResponses",
    "OutputError",
    "Plan",
    "PlanExecute",
    "Planner",
    "Policy",
    "ProceedToModel",
    "Question",
    "QueueFull",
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
    "RunInfo",
    "RunResult",
    "RunTaken",
    "Runner",
    "SessionInfo",
    "SessionPaused",
    "SpeakerContext",
    "Step",
    "StopReason",
    "Team",
    "Thought",
    "TooLate",
    "Tool",
    "ToolCall",
    "ToolError",
    "ToolsRejected",
    "Turn",
    "Usage",
    "UserRequirement",
    "Wait",
    "__version__",
    "delete_session",
    "fork",
    "list_sessions",
    "model_named",
    "read_session",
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
    "environment": ["SpeakerContext", "Environment", "GroupChat", "Team"],
    "errors": [
        "MissingExtra",
        "Blocked",
        "ContextOverflow",
        "ToolsRejected",
        "ConfigError",
        "Diverged",
        "JournalError",
        "ModelError",
        "NoSuchRun",
        "OutputError",
        "QueueFull",
        "RolecallError",
        "RunError",
        "RunTaken",
        "SessionPaused",
        "ToolError",
    ],
    "journal.events": ["Event"],
    "journal.store": ["RunInfo", "AnswerTaken"],
    "workers.runs": ["NotServed"],
    "graph.results": ["Failure"],
    "limits": ["Limits", "StopReason"],
    "llm.anthropic_chat": ["AnthropicChat"],
    "llm.base": ["LLM"],
    "llm.embeddings": ["Embeddings"],
    "llm.openai_chat": ["OpenAIChat"],
    "llm.openai_responses": ["OpenAIResponses"],
    "llm.providers": ["model_named"],
    "model_types": ["ModelRequest", "ModelResponse", "ToolCall"],
    "messages": ["Message"],
    "questions": ["TooLate", "Approve", "Question", "Refuse", "Reply", "Wait"],
    "workers.runner": ["Runner"],
    "roles": [
        "Mode",
        "Policy",
        "Turn",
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
    "runtime.replaying": ["replay"],
    "runtime.resume": ["fork", "resume"],
    "runtime.result": ["ActionStep", "Observation", "RunResult", "Thought"],
    "runtime.runner": ["run", "run_sync"],
    "runtime.sessions.stored": ["SessionInfo", "delete_session", "list_sessions", "read_session"],
    "runtime.budgets.shared": ["Budget"],
    "runtime.streaming": ["stream"],
    "runtime.hooks": ["Hook", "ProceedToModel"],
    "observe.usage": ["Usage"],
    "sops": ["SOP", "Repeat", "Step"],
}

if TYPE_CHECKING:
    from rolecall.actions import Action, Cache, FinalAnswer, Tool, UserRequirement, tool
    from rolecall.environment import Environment, GroupChat, SpeakerContext, Team
    from rolecall.errors import (
        Blocked,
        ConfigError,
        ContextOverflow,
        Diverged,
        JournalError,
        MissingExtra,
        ModelError,
        NoSuchRun,
        OutputError,
        QueueFull,
        RolecallError,
        RunError,
        RunTaken,
        SessionPaused,
        ToolError,
        ToolsRejected,
    )
    from rolecall.graph.results import Failure
    from rolecall.journal.events import Event
    from rolecall.journal.store import AnswerTaken, RunInfo
    from rolecall.limits import Limits, StopReason
    from rolecall.llm.anthropic_chat import AnthropicChat
    from rolecall.llm.base import LLM
    from rolecall.llm.embeddings import Embeddings
    from rolecall.llm.openai_chat import OpenAIChat
    from rolecall.llm.openai_responses import OpenAIResponses
    from rolecall.llm.providers import model_named
    from rolecall.memory import LongTermMemory
    from rolecall.messages import Message
    from rolecall.model_types import ModelRequest, ModelResponse, ToolCall
    from rolecall.observe.usage import Usage
    from rolecall.questions import Approve, Question, Refuse, Reply, TooLate, Wait
    from rolecall.roles import (
        Executor,
        Memory,
        Mode,
        Plan,
        PlanExecute,
        Planner,
        Policy,
        ReAct,
        Replanner,
        Role,
        RoleReactMode,
        Turn,
    )
    from rolecall.runtime.budgets.shared import Budget
    from rolecall.runtime.context import RunContext
    from rolecall.runtime.hooks import Hook, ProceedToModel
    from rolecall.runtime.replaying import replay
    from rolecall.runtime.result import ActionStep, Observation, RunResult, Thought
    from rolecall.runtime.resume import fork, resume
    from rolecall.runtime.runner import run, run_sync
    from rolecall.runtime.sessions.stored import SessionInfo, delete_session, list_sessions, read_session
    from rolecall.runtime.streaming import stream
    from rolecall.sops import SOP, Repeat, Step
    from rolecall.workers.runner import Runner
    from rolecall.workers.runs import NotServed
else:

    def __getattr__(name: str) -> object:
        """A name is imported at first use, so that the command line and the pytest plugin start at once."""
        for module, names in _HOMES.items():
            if name in names:
                return getattr(import_module(f"rolecall.{module}"), name)
        raise AttributeError(f"module 'rolecall' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return __all__
