"""A supervisor fans work out to as many copies of one worker as it finds it needs.

Each call to `worker.as_tool()` gets a fresh copy, and the calls of one reply run at once. The supervisor
learns how many there are only from the catalogue. The model is scripted, unless OPENAI_MODEL is set.
"""

from rolecall import Limits, OpenAIChat, Role, run_sync, tool
from rolecall.testing import ScriptedLLM, call

STOCK = {"figs": 12, "plums": 0, "pears": 3, "limes": 40}


@tool
def catalogue() -> str:
    """The products that the shop sells."""
    return ", ".join(STOCK)


@tool
def stock(product: str) -> int:
    """How many of a product are left."""
    return STOCK[product]


worker = Role(name="Checker", goal="Report the stock of the one product that you are given", tools=[stock])
supervisor = Role(
    name="Supervisor",
    goal="Have each product checked by a Checker of its own, all at once, and sum up",
    tools=[catalogue, worker.as_tool()],
    limits=Limits(max_tool_calls=100),  # bounds the copies
)


def scripted_supervisor(request):
    results = [message["content"] for message in request.messages if message["role"] == "tool"]
    if not results:
        return call("catalogue")
    return "; ".join(results[1:]) or [call("Checker", task=name) for name in results[0].split(", ")]


def scripted_checker(request):
    product, last = request.messages[1]["content"], request.messages[-1]
    return f"{product}: {last['content']}" if last["role"] == "tool" else call("stock", product=product)


if __name__ == "__main__":
    llm = None
    if not OpenAIChat().model:
        print("The model is scripted.")
        llm = ScriptedLLM({"Supervisor": scripted_supervisor, "Checker": scripted_checker})
    result = run_sync(supervisor, "What must we order?", llm=llm)
    copies = sum(event.kind == "turn_started" and event.role == "Checker" for event in result.events)
    print(f"{copies} copies of Checker worked.\n{result.answer}")
