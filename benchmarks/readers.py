"""Times the reply readers on ordinary replies and on hostile ones of a million characters.

Run: python benchmarks/readers.py [SIZE]. Times are CPU time. The replies are written here, not by a model.
"""

import contextlib
import sys
import time
import timeit
from functools import partial

from rolecall.llm.replies import Toolbox, json_values, read_json, read_native, read_text
from rolecall.model_types import ModelResponse, ToolCall

TOOLS = Toolbox({"search": {"properties": {"query": {"type": "string"}}, "required": ["query"]}})
ANSWER = "The bridge opened in 2000 (on 1 July). It joins Copenhagen and Malmö, and is 7.8 km long."
ORDINARY = {
    "native answer": partial(read_native, ModelResponse(ANSWER), TOOLS),
    "native call": partial(read_native, ModelResponse("", [ToolCall("search", {"query": "a"}, "1")]), TOOLS),
    "text answer": partial(read_text, f"Thought: Done.\nFinal Answer: {ANSWER}", TOOLS),
    "text call": partial(read_text, 'Thought: Look.\nAction: search\nAction Input: {"query": "a"}', TOOLS),
}
STARTS = [
    *(
        "",
        "</think>",
        "Final Answer: ",
        "Action: search(",
        "Action: search\nAction Input: ",
        "Action: Finish(",
    ),
    *("<tool_call>", "<function=search><parameter=query>", '{"a": [', "{'a': '"),
    *("<|tool_call>call:search{", '<|open|>call tool="search"<|sep|>', ']<]minimax[>[<invoke name="search">'),
]
REPEATS = [
    *"{[(\"'“` \n\\<a1",
    *(
        "[]",
        "[],",
        "[1] ",
        "[1a ",
        "1,",
        "'a',",
        '{"a":',
        ':"',
        ":{'a'}\n",
        "``` ",
        "`a` ",
        "/*",
        "a=1,",
        "()",
    ),
    *(
        "<think>",
        "a <think> ",
        "</think>",
        "<think></think>",
        "<tool_call>",
        "a <tool_call> ",
        "</parameter>",
    ),
    *(
        '<|"|>',
        "a <|tool_call>call:search{ a\n",
        "]<]minimax[>[<a>",
        "to=a",
        '<|open|>argument key="a"<|sep|>',
    ),
    *('a <|open|>call tool="search"<|sep|> a\n', 'a ]<]minimax[>[<invoke name="search">]<]minimax[>[<a> a\n'),
    *("a <function=search> a\n", "a <function=search><parameter=a> a\n"),
    *("<parameter=a>", "Thought: a\n", "Action: None\n", "Action: search(a)\n", "Action:\n", ". Action: "),
    *(
        "<aaaaa",
        "<|",
        "aaa\n",
        "{\n",
        "```a\n",
        "Action: a\n",
        "Answer: a\n",
        "search('a'),",
        "行动：",
        "\\d",
    ),
]
READERS = {
    "read_text": lambda text: read_text(text, TOOLS),
    "read_native": lambda text: read_native(ModelResponse(text), TOOLS),
    "read_json": read_json,
    "json_values": lambda text: list(json_values(text)),
}


def seconds(read, text):
    start = time.process_time()
    with contextlib.suppress(ValueError):
        read(text)
    return time.process_time() - start


def main(size):
    for name, read in ORDINARY.items():
        best = min(timeit.repeat(read, timer=time.process_time, number=2000, repeat=5)) / 2000
        print(f"{name:14}{best * 1e6:6.1f} µs")
    times = []
    for start in STARTS:
        for repeat in REPEATS:
            text = start + repeat * (size // len(repeat)) + "</function>."
            times += [(seconds(read, text), name, start, repeat) for name, read in READERS.items()]
    print(f"The slowest of {len(STARTS) * len(REPEATS)} hostile replies of {size:,} characters:")
    for took, name, start, repeat in sorted(times, reverse=True)[:10]:
        print(f"{took:6.3f} s  {name:12}{start!r} + {repeat!r} * n")


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 1_000_000)
