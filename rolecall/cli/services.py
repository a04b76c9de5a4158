"""Start Postgres and Temporal on this machine, for development and tests."""

from __future__ import annotations

import argparse
import signal
import sys

from rolecall.workers.devservices import PostgresServer, TemporalServer, check_programs, watch


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--dir", metavar="D", help="keep the data here (default: discard it on exit)")
    for name, port in (("postgres", 54320), ("temporal", 7233)):
        parser.add_argument(
            f"--{name}-port",
            type=int,
            default=port,
            metavar="P",
            help=f"0 is any free port (default: {port})",
        )


def main(args: argparse.Namespace) -> int:
    stops = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)]

    def interrupt(*_: object) -> None:
        for number in stops:  # A second signal must not cut the shutdown short.
            signal.signal(number, lambda *_: None)
        raise KeyboardInterrupt

    before = {
        number: signal.signal(number, interrupt)
        for number in stops
        if number == signal.SIGINT or signal.getsignal(number) != signal.SIG_IGN  # Respect nohup.
    }
    try:
        check_programs()
        with (
            PostgresServer(args.dir, args.postgres_port) as postgres,
            TemporalServer(args.dir, args.temporal_port) as temporal,
        ):
            print(f"ROLECALL_JOURNAL={postgres.url()}\nTEMPORAL_ADDRESS={temporal.address}", flush=True)
            print("Postgres and Temporal are running. Ctrl-C stops both.", file=sys.stderr)
            watch(postgres, temporal)
    except KeyboardInterrupt:
        pass
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
    return 0
