"""Runs a second with one and two workers, and what a run writes to Postgres.

    python benchmarks/workers.py [--runs 300] [--repeats 3]

It starts Postgres and Temporal itself, from PATH. The model is scripted and answers at once, so the figures
are the framework's own cost. A run is a team of two roles: four model calls and two tool calls.
"""

import argparse
import os
import platform
import random
import statistics
import subprocess
import sys
import time
import uuid

import anyio
import psycopg

from rolecall import Role, Team, run
from rolecall.journal.connect import open_store
from rolecall.journal.postgres import Postgres
from rolecall.testing import ScriptedLLM, call
from rolecall.workers import Client
from rolecall.workers.devservices import PostgresServer, TemporalServer


def look_up(item: int) -> str:
    """A kilobyte that neither repeats nor compresses much."""
    return random.Random(item).randbytes(512).hex()


def role(name, steps, first=0, **options):
    """A role that takes `steps` steps, each a model call and a tool call, and then answers."""

    def reply(request):
        done = sum(message["role"] == "tool" for message in request.messages)
        return call("look_up", item=first + done) if done < steps else f"{name} has finished."

    return Role(name, tools=[look_up], llm=ScriptedLLM(reply), **options)


def team():
    return Team([role("Buyer", 1), role("Checker", 1, first=1, watch=["Buyer"])])


def cpu_seconds(pid):
    """Of a process, from Linux's /proc; elsewhere, not a number."""
    try:
        with open(f"/proc/{pid}/stat") as file:
            fields = file.read().rpartition(")")[2].split()
    except OSError:
        return float("nan")
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


async def throughput(url, address, workers, runs):
    """From the first submission to the last result. Also the workers' CPU milliseconds a run."""
    queue = uuid.uuid4().hex
    command = [sys.executable, "-m", "rolecall", "worker", f"{__file__}:team", "-q", "--queue", queue]
    env = os.environ | {"ROLECALL_JOURNAL": url, "TEMPORAL_ADDRESS": address}
    started = [subprocess.Popen(command, env=env) for _ in range(workers)]

    async def batch(client, count):
        async def submit_and_wait(share):
            for run_id in [await client.submit("team", "Go", need_worker=False) for _ in range(share)]:
                assert (await client.result(run_id)).answer == "Checker has finished."

        async with anyio.create_task_group() as group:
            for first in range(4):
                group.start_soon(submit_and_wait, len(range(first, count, 4)))

    try:
        async with Client(url, address=address, queue=queue, takeover=10) as client:
            await batch(client, 40)  # until all workers are up and warm
            began, cpu = time.perf_counter(), sum(cpu_seconds(p.pid) for p in started)
            await batch(client, runs)
            used = sum(cpu_seconds(p.pid) for p in started) - cpu
            return runs / (time.perf_counter() - began), 1000 * used / runs
    finally:
        for process in started:
            process.terminate()
            process.wait()


def sizes(url):
    """Bytes in the journal's tables and indexes, and bytes of write-ahead log so far."""
    tables = (
        "SELECT sum(pg_total_relation_size(oid)) FROM pg_class WHERE relkind = 'r' AND relname ~ '^rolecall_'"
    )
    with psycopg.connect(url, autocommit=True) as link:
        row = link.execute(f"SELECT ({tables}), pg_current_wal_lsn() - '0/0'").fetchone()
    return [float(figure) for figure in row]


async def per_step(url, runs=100):
    """The difference between runs of 9 steps and runs of 1, for each extra step."""
    writes, add, totals = [], Postgres.add, {}
    Postgres.add = lambda *args: writes.append(1) or add(*args)
    try:
        await run(role("Solo", 1), "Go", journal=url)
        for steps in (1, 9):
            before = [len(writes), *sizes(url)]
            for _ in range(runs):
                await run(role("Solo", steps), "Go", journal=url)
            totals[steps] = [now - then for now, then in zip([len(writes), *sizes(url)], before, strict=True)]
    finally:
        Postgres.add = add
    return [(long - short) / (8 * runs) for short, long in zip(totals[1], totals[9], strict=True)]


async def main(args):
    print(f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}")
    with PostgresServer() as postgres, TemporalServer() as temporal:
        url = postgres.url()
        with open_store(url):
            writes, stored, logged = await per_step(url)
        print(f"A step: {writes:.1f} writes, {stored:,.0f} bytes stored, {logged:,.0f} bytes of WAL")
        before = sizes(url)
        found = {1: [], 2: []}
        for workers in [*found] * args.repeats:  # by turns, so that other load falls on both
            found[workers].append(await throughput(url, temporal.address, workers, args.runs))
        for workers, figures in found.items():
            rates, cpu = zip(*figures, strict=True)
            print(
                f"{workers} worker(s): {statistics.median(rates):.1f} runs/s ({min(rates):.1f} to {max(rates):.1f}), "
                f"{statistics.median(cpu):.0f} ms of worker CPU a run, load {os.getloadavg()[0]:.1f}"
            )
        count = 2 * args.repeats * (args.runs + 40)
        print(f"Temporal: {1000 * cpu_seconds(temporal._process.pid) / count:.0f} ms of CPU a run")
        stored, logged = ((now - then) / count for now, then in zip(sizes(url), before, strict=True))
        print(f"A submitted team run: {stored:,.0f} bytes stored, {logged:,.0f} bytes of WAL")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--runs", type=int, default=300)
    parser.add_argument("--repeats", type=int, default=3)
    anyio.run(main, parser.parse_args())
