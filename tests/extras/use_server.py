import re

import httpx2
from clerk import ANSWER, left_running
from openai import OpenAI

with left_running("serve", "clerk=clerk.py:clerk", "--port", "0") as lines:
    api, viewer = (re.search(r"http://\S*[^\s.]", next(lines))[0] for _ in range(2))
    chunks = OpenAI(base_url=api, api_key="unused").chat.completions.create(
        model="clerk", messages=[{"role": "user", "content": "How much?"}], stream=True
    )
    assert "".join(choice.delta.content or "" for chunk in chunks for choice in chunk.choices) == ANSWER
    assert "<script" in httpx2.get(viewer, follow_redirects=True).text
