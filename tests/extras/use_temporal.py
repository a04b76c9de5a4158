import os

from clerk import ANSWER, left_running, rolecall

os.environ["ROLECALL_JOURNAL"] = os.environ["POSTGRES_URL"]
with left_running("worker", "clerk=clerk.py:clerk") as lines:
    print(next(lines))
    assert ANSWER in rolecall("submit", "clerk", "How much?", "--wait")
