"""The `mcpServers` JSON file that desktop apps and editors share."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Collection
from pathlib import Path
from typing import Any

from rolecall.actions.mcp.server import MCPServer
from rolecall.decoding import UNICODE_ONLY, decode
from rolecall.errors import ConfigError, suggest
from rolecall.settings import setting

_STRING = r'"(?:[^"\\\n]|\\.)*"'
_COMMENT = re.compile(rf"({_STRING})|(?://|```)[^\n]*|/\*.*?\*/|[\u00a0\u200b\u3000\ufeff]", re.DOTALL)
_LAST_COMMA = re.compile(rf"({_STRING})|,(?=\s*[\]}}])")
_VARIABLE = re.compile(r"\$\{(?:env:)?([\w:.-]+?)(?::-([^}]*))?\}")
_URL_KEYS = ("url", "serverUrl", "httpUrl", "baseUrl")
_TRANSPORTS = ("", "stdio", "http", "streamablehttp", "sse")
_FORM = '{"mcpServers": {"name": {"command": "...", "args": [...]}}}'


def mcp_servers(
    path: str | os.PathLike[str],
    names: Collection[str] | None = None,
    *,
    prefix: bool = True,
    approval: bool = False,
    sequential: bool | None = None,
    timeout: float | None = 120,
    start_timeout: float | None = 60,
) -> list[MCPServer]:
    """Read an `mcpServers` JSON file, and return its enabled servers, or only those in `names`.

    With `prefix`, each tool's name starts with its server's, as in `files_read`, so that two servers cannot
    clash. The other keywords are those of `MCPServer`. Raises `ConfigError` for a faulty file or an unknown
    name.
    """
    file = Path(path).expanduser().absolute()
    entries = _entries(file)
    wanted = [names] if isinstance(names, str) else names
    for name in wanted or ():
        if name not in entries:
            known = ", ".join(entries) or "none"
            raise ConfigError(f'{file} has no server "{name}".{suggest(name, entries)} It has: {known}.')
    options: dict[str, Any] = {
        "approval": approval,
        "sequential": sequential,
        "timeout": timeout,
        "start_timeout": start_timeout,
    }
    servers = []
    for name, entry in entries.items():
        try:
            if not isinstance(entry, dict):
                raise ConfigError('It must be an object with a "command" or a "url".')
            if (wanted is None or name in wanted) and _is_enabled(entry):
                own = {"name": name, "prefix": re.sub(r"\s+", "_", f"{name}_") if prefix else ""}
                servers.append(_server(entry, file, options | own))
        except ConfigError as error:
            raise ConfigError(f'{file}, server "{name}": {error}') from None
    return servers


def _entries(file: Path) -> dict[str, Any]:
    def unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        found: dict[str, Any] = {}
        for key, value in pairs:
            if found.setdefault(key, value) != value:
                raise ConfigError(f'{file} has "{key}" twice. Rename or remove one.')
        return found

    text = _read(file)
    # Comments and trailing commas become spaces, so that an error's line and column are right.
    for pattern in (_COMMENT, _LAST_COMMA):
        text = pattern.sub(lambda found: found[1] or re.sub(r"[^\n]", " ", found[0]), text)
    try:
        top = json.loads(text, object_pairs_hook=unique)
    except json.JSONDecodeError as error:
        hint = " Write \\ as \\\\ or /." if "escape" in error.msg else ""
        raise ConfigError(
            f"{file}, line {error.lineno}, column {error.colno}: this is not JSON ({error.msg}).{hint}"
        ) from None
    for holder in (top, top.get("mcp")) if isinstance(top, dict) else ():
        for key in ("mcpServers", "servers"):
            if isinstance(holder, dict) and isinstance(holder.get(key), dict):
                return holder[key]  # type: ignore[no-any-return]
    parts = list(top.values()) if isinstance(top, dict) else []
    if parts and all(isinstance(part, dict) and part.keys() & {"command", *_URL_KEYS} for part in parts):
        return top  # type: ignore[no-any-return]
    raise ConfigError(f"{file} lists no MCP servers. Its form is {_FORM}.")


def _read(file: Path) -> str:
    try:
        data = file.read_bytes()
        text = decode(data, UNICODE_ONLY, "strict")
        return text.replace("\r\n", "\n").replace("\r", "\n")
    except OSError as error:
        raise ConfigError(f"Cannot read {file}: {error.strerror}.") from None
    except UnicodeError:
        raise ConfigError(f"{file} is not in UTF-8 or UTF-16. Save it as UTF-8.") from None


def _is_enabled(entry: dict[str, Any]) -> bool:
    for key, off in (("disabled", True), ("enabled", False), ("isActive", False)):
        if (value := entry.get(key)) is not None:
            word = str(value).strip().lower()
            if word not in ("true", "1", "false", "0"):
                raise ConfigError(f'"{key}" must be true or false.')
            if (word in ("true", "1")) == off:
                return False
    return True


def _server(entry: dict[str, Any], file: Path, options: dict[str, Any]) -> MCPServer:
    project = file.parent.parent if file.parent.name in (".vscode", ".cursor") else file.parent
    built_in = {"workspaceFolder": str(project), "userHome": os.path.expanduser("~")}
    filled: list[tuple[str, str]] = []

    def variable(found: re.Match[str]) -> str:
        name, default = found.groups()
        if name in built_in:
            return built_in[name]
        variable = re.sub(r"\W", "_", name.removeprefix("input:")).upper() if ":" in name else name
        value = os.environ.get(variable) or setting(variable) or setting(variable.upper())
        if not value and default is None and variable not in os.environ:
            raise ConfigError(f"{found[0]} has no value. Set {variable} in the environment or in .env.")
        filled.append((variable, value))
        return value or default or ""

    def text(value: Any, key: str) -> str:
        if isinstance(value, dict | list) or value is None:
            raise ConfigError(f'A value in "{key}" must be a text.')
        return _VARIABLE.sub(variable, value) if isinstance(value, str) else json.dumps(value)

    def listed(key: str) -> list[str]:
        value = entry.get(key) or []
        if not isinstance(value, list):
            raise ConfigError(f'"{key}" must be a list, such as ["one", "two"].')
        return [text(item, key) for item in value]

    def named(key: str) -> dict[str, str]:
        value = entry.get(key) or {}
        if not isinstance(value, dict):
            raise ConfigError(f'"{key}" must be an object, such as {{"NAME": "value"}}.')
        return {name: text(item, key) for name, item in value.items() if item is not None}

    kind = re.sub(r"[^a-z]", "", str(entry.get("type") or entry.get("transport") or "").lower())
    if kind not in _TRANSPORTS:
        raise ConfigError('Its "type" must be stdio, http or sse.')
    options["exclude"] = listed("disabledTools") + listed("excludeTools")
    options["only"] = listed("includeTools") if entry.get("includeTools") is not None else None
    url = next((text(entry[key], key).strip() for key in _URL_KEYS if entry.get(key)), "")
    if entry.get("command") and (kind == "stdio" or not url):
        is_list = isinstance(entry["command"], list)
        command = listed("command") if is_list else text(entry["command"], "command").strip()
        cwd = project / os.path.expanduser(text(entry["cwd"], "cwd")) if entry.get("cwd") else None
        server = MCPServer(command, listed("args"), env=named("env"), cwd=cwd, **options)
    elif re.match(r"(?i)https?://", url):
        is_sse = kind == "sse" or (not kind and url.partition("?")[0].rstrip("/").endswith("/sse"))
        server = MCPServer(url, headers=named("headers"), sse=is_sse, **options)
    else:
        raise ConfigError('It needs a "command", or a "url" that starts with http:// or https://.')
    server._address.possible_secrets += filled
    return server
