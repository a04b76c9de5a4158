"""`rolecall services`, which the stores' slow tests stand on."""

import signal
import socket
import tempfile

import pytest

from rolecall.cli import main
from rolecall.errors import ConfigError
from rolecall.journal.connect import open_store
from rolecall.workers.devservices import PostgresServer
from tests.journal.stores import child, event, hear


def test_a_missing_program_says_how_to_install_it(monkeypatch, tmp_path, capsys):
    monkeypatch.setenv("PATH", str(tmp_path))
    assert main(["services", "--dir", "data"]) == 2
    assert "conda-forge postgresql" in capsys.readouterr().err
    assert list(tmp_path.iterdir()) == []


def test_a_port_in_use_is_named():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        with pytest.raises(ConfigError, match=f"cannot use port {port}"):
            PostgresServer(port=port)


@pytest.mark.slow
def test_one_command_starts_both_and_a_signal_stops_both_with_the_data_kept():
    code = """
        from rolecall.cli import main
        sys.exit(main(["services", "--dir", journal, "--postgres-port", "0", "--temporal-port", "0"]))
    """
    with tempfile.TemporaryDirectory() as folder:
        for count, stop in enumerate((signal.SIGINT, signal.SIGTERM), 1):
            with child(code, folder) as process:
                try:
                    printed = dict(hear(process).split("=", 1) for _ in range(2))
                    with open_store(printed["ROLECALL_JOURNAL"]) as store:
                        store.create(stop.name, {}, [event(0)])
                        assert len(store.runs()) == count
                    ports = [int(value.rpartition(":")[2].split("/")[0]) for value in printed.values()]
                    socket.create_connection(printed["TEMPORAL_ADDRESS"].split(":")).close()
                finally:
                    process.send_signal(stop)
                    assert process.wait(60) == 0
            for port in ports:
                socket.create_server(("127.0.0.1", port)).close()
