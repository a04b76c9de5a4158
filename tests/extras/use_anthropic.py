from clerk import ANSWER, rolecall

assert ANSWER in rolecall("ask", "How much?", "--model", "anthropic:scripted")
