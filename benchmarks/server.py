"""What `rolecall serve` adds to a model's time, how many streams it holds, and its memory.

    python benchmarks/server.py [--streams 500] [--requests 10000]

The server is a real process, with a role on OpenAIChat and a SQLite journal. The model is a scripted HTTP server in
this process, which repeats the user's messages. Memory is read from /proc, so this needs Linux.
"""

import argparse
import asyncio
import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from rolecall.server.listening import allow_many_connections

WORDS = 20


class ScriptedModel:
    """With a `barrier`, each reply stops after its first word until all the others have come that far."""

    barrier = None

    async def serve(self, reader, writer):
        while head := await read_head(reader):
            body = json.loads(
                await reader.readexactly(int(re.search(rb"(?i)content-length: (\d+)", head)[1]))
            )
            said = " ".join(message["content"] for message in body["messages"] if message["role"] == "user")
            writer.write(
                b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n\r\n"
            )
            for number, word in enumerate(reply_to(said)):
                write_event(writer, {"choices": [{"index": 0, "delta": {"content": word}}]})
                if self.barrier and number == 0:
                    await self.barrier.wait()
            write_event(writer, {"choices": [{"index": 0, "delta": {}, "finish_reason": "stop"}]})
            write_event(writer, "[DONE]")
            writer.write(b"0\r\n\r\n")
        writer.close()


def reply_to(said):
    return [f"You said {said}:", *(f" w{number}" for number in range(WORDS - 1))]


async def read_head(reader):
    try:
        return await reader.readuntil(b"\r\n\r\n")
    except (asyncio.IncompleteReadError, ConnectionError):
        return None


def write_event(writer, data):
    event = f"data: {data if isinstance(data, str) else json.dumps(data)}\n\n".encode()
    writer.write(b"%x\r\n%s\r\n" % (len(event), event))


async def ask(port, text, conversation=None):
    """The reply, and the seconds to its first word. The client is bare, so that it takes little of the machine."""
    body = {"model": "desk", "messages": [{"role": "user", "content": text}], "stream": True}
    payload = json.dumps(body | {"conversation": conversation}).encode()
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    began, first, words = time.perf_counter(), None, []
    head = "POST /v1/chat/completions HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"
    writer.write(f"{head}Content-Length: {len(payload)}\r\n\r\n".encode() + payload)
    assert b" 200 " in await read_head(reader)
    while (line := await reader.readline()) != b"data: [DONE]\n":
        assert line, "the stream broke off"
        if line.startswith(b"data: ") and (
            word := json.loads(line[6:])["choices"][0]["delta"].get("content")
        ):
            first = first or time.perf_counter() - began
            words.append(word)
    writer.close()
    return "".join(words), first


async def checked(port, text, conversation=None, before=""):
    reply, first = await ask(port, text, conversation)
    assert reply == "".join(reply_to(before + text)), f"cross-talk: {text} got {reply}"
    return first


async def idle_times(port, conversation=None):
    times = []
    for number in range(200):
        times.append(await checked(port, f"idle{number}", conversation and f"{conversation}{number}"))
        await asyncio.sleep(0.01)
    return times


def in_ms(times, less=0.0):
    median, p95 = statistics.median(times) - less, statistics.quantiles(times, n=20)[-1] - less
    return f"median {median * 1000:.1f} ms, 95th percentile {p95 * 1000:.1f} ms"


def megabytes(pid):
    return int(re.search(r"VmRSS:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) / 1024


async def measure(args, model, model_port, server, port):
    await idle_times(port)  # imports, and the first connection
    direct = statistics.median(await idle_times(model_port))
    print(f"Added to the first token when idle: {in_ms(await idle_times(port), direct)}")
    print(f"The same, as a stored conversation: {in_ms(await idle_times(port, 'idle'), direct)}")

    for turn in ("first", "second"):
        model.barrier, began = asyncio.Barrier(args.streams), time.perf_counter()
        asks = (
            checked(port, f"{turn}{n}", f"c{n}", f"first{n} " * (turn == "second"))
            for n in range(args.streams)
        )
        times = await asyncio.wait_for(asyncio.gather(*asks), 120)
        took = time.perf_counter() - began
        print(
            f"{args.streams} conversations at once, {turn} turn: all right in {took:.1f} s; first token {in_ms(times)}"
        )
    model.barrier = None

    sizes, began = [megabytes(server.pid)], time.perf_counter()
    for start in range(0, args.requests, 20):
        await asyncio.gather(
            *(checked(port, f"r{n}", f"r{n}" if n % 2 else None) for n in range(start, start + 20))
        )
        if (start + 20) % (args.requests // 5) == 0:
            sizes.append(megabytes(server.pid))
    rate = args.requests / (time.perf_counter() - began)
    print(
        f"{args.requests:,} requests, 20 at once: {rate:.0f} a second. MB: {', '.join(f'{mb:.0f}' for mb in sizes)}"
    )


async def main(args):
    model = ScriptedModel()
    listener = await asyncio.start_server(model.serve, "127.0.0.1", 0, backlog=2048)
    model_port = listener.sockets[0].getsockname()[1]
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "roles.py").write_text("from rolecall import Role\ndesk = Role('Desk', goal='Help')\n")
        env = os.environ | {
            "OPENAI_BASE_URL": f"http://127.0.0.1:{model_port}/v1",
            "OPENAI_API_KEY": "unused",
        }
        command = [
            sys.executable,
            "-m",
            "rolecall",
            "serve",
            "roles.py:desk",
            "--port=0",
            "--model=scripted",
            "-q",
        ]
        command += ["--no-viewer", "--journal=runs.db", f"--concurrency={args.streams}"]
        with subprocess.Popen(command, cwd=folder, env=env, stdout=subprocess.PIPE, text=True) as server:
            try:
                await measure(
                    args, model, model_port, server, int(server.stdout.readline().rpartition(":")[2])
                )
            finally:
                server.kill()
    await asyncio.sleep(0.2)  # so that the model sees its connections end


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--streams", type=int, default=500)
    parser.add_argument("--requests", type=int, default=10_000)
    allow_many_connections()
    asyncio.run(main(parser.parse_args()))
