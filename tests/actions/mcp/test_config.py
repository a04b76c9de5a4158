import json
import sys
from pathlib import Path

import pytest

from rolecall.actions.mcp import mcp_servers
from rolecall.errors import ConfigError
from rolecall.testing import call
from tests.actions.mcp.helpers import PLAIN, observed

ENTRY = {"command": "node", "args": ["a b.js", "https://host//path"]}


def read(content, encoding="utf-8", **options):
    Path("mcp.json").write_text(content if isinstance(content, str) else json.dumps(content), encoding)
    return mcp_servers("mcp.json", **options)


def one(**entry):
    return read({"mcpServers": {"s": entry}})[0]._address


@pytest.mark.slow
@pytest.mark.anyio
async def test_two_servers_with_the_same_tools_do_not_clash_and_filled_in_values_are_hidden(monkeypatch):
    monkeypatch.setenv("MY_KEY", "sk-not-a-real-key")
    entry = {"command": sys.executable, "args": ["-S", PLAIN], "env": {"API_KEY": "<${MY_KEY}>"}}
    servers = read({"mcpServers": {"a": entry, "b c": entry | {"disabledTools": ["die"]}}})
    a, b, failed, hidden = await observed(servers, *map(call, ("a_pid", "b_c_pid", "a_fail", "b_c_die")))
    assert int(a.text) != int(b.text)
    assert "The key *** has" in failed.text
    assert "no tool" in hidden.text


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be"])
@pytest.mark.parametrize(
    "content",
    [
        {"mcpServers": {"s": ENTRY}, "theme": "dark"},
        {"servers": {"s": ENTRY | {"type": "stdio"}}},
        {"mcp": {"servers": {"s": ENTRY}}},
        {"s": ENTRY},
        f"```json\n{json.dumps({'s': ENTRY})}\n```",
        {"s": {"command": "node 'a b.js' https://host//path"}},
        f'// 注释 "\r\n{{"mcpServers": /* a\nb */ {{\u00a0"s": {json.dumps(ENTRY)}, // last\n}},}}',
    ],
)
def test_the_file_is_read_as_apps_and_people_write_it(content, encoding):
    (server,) = read(content, encoding)
    assert (server.name, server._address.words) == ("s", ["node", *ENTRY["args"]])


def test_disabled_servers_and_those_not_named_are_left_out_with_their_variables():
    needy = {"command": "${UNSET_VARIABLE}"}
    offs = {
        "a": {"disabled": True},
        "b": {"enabled": False},
        "c": {"isActive": False},
        "d": {"disabled": "true"},
    }
    entries = {name: needy | off for name, off in offs.items()} | {"on": ENTRY | {"disabled": "false"}}
    assert [server.name for server in read(entries)] == ["on"]
    assert [server.name for server in read({"a": needy, "b": ENTRY}, names=["b"])] == ["b"]


def test_variables_come_from_the_environment_then_dotenv_and_are_filled_once(monkeypatch):
    monkeypatch.setenv("ONE", "${TWO}")
    Path(".env").write_text("TWO=2\nAPI_TOKEN=3")
    args = ["${ONE}", "${env:TWO}", "${input:api-token}", "${FOUR:-4}", 5, "$SIX", "${workspaceFolder}"]
    address = one(command="x", args=args, env={"DEBUG": True, "PORT": 80}, cwd="sub")
    assert address.words == ["x", "${TWO}", "2", "3", "4", "5", "$SIX", str(Path.cwd())]
    assert (address.env, address.cwd) == ({"DEBUG": "true", "PORT": "80"}, str(Path.cwd() / "sub"))


def test_a_url_is_streamable_http_unless_it_is_marked_as_sse():
    assert not one(type="streamable-http", url="https://host/sse").sse
    assert one(url="https://host/sse").sse and one(type="sse", serverUrl="https://host/x").sse
    assert one(httpUrl="https://host/mcp", headers={"A": "b"}).headers == {"A": "b"}


@pytest.mark.parametrize(
    ("content", "problem"),
    [
        ('{\n// a\n"mcpServers": {"s" 1}}', "line 3, column 20"),
        (r'{"s": {"command": "C:\Users\x"}}', "Write"),
        ('{"s": {"command": "a"}, "s": {"command": "b"}}', '"s" twice'),
        ("[]", "lists no MCP servers"),
        ({"mcpServers": {"s": {}}}, 'server "s": It needs a "command"'),
        ({"mcpServers": {"s": "node"}}, "must be an object"),
        ({"s": {"command": "${UNSET_VARIABLE}"}}, "Set UNSET_VARIABLE"),
        ({"s": {"command": "x", "args": "a b"}}, '"args" must be a list'),
        ({"s": {"command": "x", "disabled": "maybe"}}, "true or false"),
        ({"s": {"url": "https://host", "type": "websocket"}}, '"type" must be'),
    ],
)
def test_a_wrong_file_says_where_and_what(content, problem):
    with pytest.raises(ConfigError, match=problem) as caught:
        read(content)
    assert "mcp.json" in str(caught.value)


def test_a_missing_file_is_a_clear_error():
    with pytest.raises(ConfigError, match=r"Cannot read .*nowhere\.json"):
        mcp_servers("nowhere.json")
