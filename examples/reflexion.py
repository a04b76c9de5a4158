"""A way of thinking of your own: draft, criticise, redraft. Run it with: python examples/reflexion.py"""

from dataclasses import dataclass

from pydantic import BaseModel

from rolecall import LLM, FinalAnswer, OpenAIChat, Policy, Role, Turn, run_sync
from rolecall.testing import ScriptedLLM


class Critique(BaseModel):
    good_enough: bool
    faults: list[str] = []


@dataclass(frozen=True)
class Reflexion:
    """The mode: settings only, since it may serve many roles at once."""

    rounds: int = 2

    def policy(self, turn: Turn) -> Policy:
        return Reflect(turn, self.rounds)


@dataclass
class Reflect(Policy):
    """One turn. Each `ask` is recorded, so after a crash the loop runs again without paying twice."""

    turn: Turn
    rounds: int

    async def next(self) -> FinalAnswer:
        turn = self.turn
        draft = await turn.ask(output=turn.output)
        for _ in range(self.rounds):
            critique = await turn.ask("Criticise your last answer.", output=Critique)
            if critique.good_enough:
                break
            turn.note("thought", text=f"To mend: {'; '.join(critique.faults)}")
            draft = await turn.ask("Write the answer again, without those faults.", output=turn.output)
        return FinalAnswer(answer=draft)


if __name__ == "__main__":
    llm: LLM = OpenAIChat()
    if not OpenAIChat().model:
        print("OPENAI_MODEL is not set, so the model's replies are scripted.")
        faults = Critique(good_enough=False, faults=["it names no cause"])
        llm = ScriptedLLM(["The sea moves.", faults, "The Moon pulls the sea.", Critique(good_enough=True)])
    result = run_sync(Role(name="Writer", mode=Reflexion()), "Explain tides in one line.", llm=llm)
    print(*result.trace, result.answer, sep="\n")
