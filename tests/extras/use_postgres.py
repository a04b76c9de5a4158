import os

from clerk import ANSWER, remember, rolecall

url = os.environ["POSTGRES_URL"]
rolecall("run", "clerk.py:clerk", "How much?", "--journal", url)
assert ANSWER in rolecall("show", "last", "--journal", url)
assert "Li likes apples." in str(remember(url))
