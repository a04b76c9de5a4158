import io
import json
import sys
import textwrap
from pathlib import Path
from typing import NamedTuple

import pytest
import structlog

from rolecall.cli import main

SHOP = '''
from pathlib import Path
from pydantic import BaseModel
from rolecall import Role, tool
from rolecall.testing import ScriptedLLM, call

print("noise from the import")

class Receipt(BaseModel):
    text: str

@tool(approval=True)
def pay(amount: int, to: str) -> str:
    """Pay."""
    with open("payments.txt", "a") as file:
        file.write(f"{amount} {to}\\n")
    return f"paid {amount}"

def reply(request):
    last = request.messages[-1]
    return Receipt(text=last["content"]) if last["role"] == "tool" else call("pay", amount=3, to="Li")

def clerk():
    return Role("Clerk", tools=[pay], output=Receipt, llm=ScriptedLLM(reply))
'''


class Done(NamedTuple):
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


@pytest.fixture
def cli(capsys, monkeypatch, tmp_path):
    """Runs a command in this process. The user's modules are forgotten after each, as a new one would."""
    monkeypatch.delenv("ROLECALL_JOURNAL", raising=False)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def run(*words, stdin=""):
        monkeypatch.setattr(sys, "stdin", io.StringIO(stdin))
        path, before = list(sys.path), set(sys.modules)
        try:
            return Done(main([str(word) for word in words]), *capsys.readouterr())
        finally:
            sys.path[:] = path
            structlog.reset_defaults()
            for name in sys.modules.keys() - before:
                if str(vars(sys.modules[name]).get("__file__")).startswith(str(tmp_path)):
                    del sys.modules[name]

    return run


@pytest.fixture
def write():
    def write(name, text):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(textwrap.dedent(text), encoding="utf-8")

    return write


@pytest.fixture
def shop(write):
    """A clerk whose one tool call needs approval."""
    write("shop.py", SHOP)
    return "shop.py:clerk"
