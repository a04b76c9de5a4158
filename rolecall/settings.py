"""Which server, model and key to use: from arguments, then the environment, then `.env`."""

from __future__ import annotations

import io
import os
import re
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from urllib.parse import urlsplit

from rolecall.decoding import UNICODE_ONLY, decode
from rolecall.errors import ConfigError

OPENAI_URL = "https://api.openai.com/v1"
ANTHROPIC_URL = "https://api.anthropic.com"
PROVIDERS = ("openai-chat", "openai-responses", "anthropic")
_MODEL = ("OPENAI_MODEL", "AI_MODEL")  # these may start with a provider, as in "anthropic:claude-sonnet-5-6"
_OPENAI_NAMES = {"base_url": ("OPENAI_BASE_URL", "OPENAI_API_BASE"), "api_key": ("OPENAI_API_KEY",)}
_ANTHROPIC_NAMES = {
    "base_url": ("ANTHROPIC_BASE_URL",),
    "api_key": ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"),
}
_INVISIBLE = dict.fromkeys(map(ord, "\0\ufeff\u200b\u200c\u200d\u2060"))
_UTF8_ASSIGNMENT = re.compile(rb"^(?:\0|\xef\xbb\xbf)?[\w $:]+=", re.M)
_QUOTES = "\"'“”‘’`"
# How the same assignment is spelled in cmd, PowerShell and YAML, or with a Chinese keyboard.
_OTHER_SPELLING = re.compile(r"^[^\S\n]*(?:set[ \t]+|\$env:)?(\w+)[^\S\n]*(?:[=＝：]|:(?= ))", re.I | re.M)


@dataclass(frozen=True)
class Settings:
    """The values in force, "" where unset. `sources` says where each came from."""

    model: str
    base_url: str = field(repr=False)
    api_key: str = field(repr=False)
    sources: dict[str, str]
    problem: str = ""
    provider: str = "openai-chat"

    @property
    def env_prefix(self) -> str:
        """How this provider's variables start. Providers with the same one share a server and a key."""
        return "ANTHROPIC" if self.provider == "anthropic" else "OPENAI"

    @property
    def full_name(self) -> str:
        """The model's name as `--model` takes it: with its provider, unless that is the usual one."""
        is_plain = self.provider == "openai-chat" and not _split_provider(self.model)[0]
        return self.model if is_plain else f"{self.provider}:{self.model}"

    @cached_property
    def address(self) -> str:
        """The URL without a password or query, fit to be shown and stored."""
        return re.sub(r"(?<=//)[^/]*@", "", self.base_url).partition("?")[0]

    @property
    def masked_key(self) -> str:
        key = self.api_key
        return f"{key[:3]}...{key[-4:]}" if len(key) >= 24 else "***" if key else ""

    @cached_property
    def is_loopback(self) -> bool:
        host = host_of(self.base_url)
        return host in ("localhost", "::1") or bool(re.fullmatch(r"127(\.\d+){3}", host))

    def check(self) -> None:
        """Raise `ConfigError` unless a call can be made with these settings."""
        if problem := self.problem or self._missing() or self._malformed():
            raise ConfigError(problem)

    def _missing(self) -> str:
        where = "in the environment or in a .env file"
        env = self.env_prefix
        keyless = not self.api_key and host_of(self.base_url) == host_of(_default_url(self.provider))
        if keyless and not self.model and env == "OPENAI":
            return (
                f"No model is set up. Set OPENAI_MODEL and OPENAI_API_KEY {where}, and OPENAI_BASE_URL for "
                "a server other than OpenAI's (your own needs no key). Or pass llm=OpenAIChat(...)."
            )
        if keyless:
            return f"No key is set. Set {env}_API_KEY {where}, or {env}_BASE_URL for a server of your own."
        if not self.model:
            return f"No model is named for {self.address}. Set {env}_MODEL {where}, or pass model=."
        return ""

    def _malformed(self) -> str:
        if not re.fullmatch(r"https?://\S+", self.base_url) or not host_of(self.base_url):
            # The value is left out: it may be a key that was put in the wrong place.
            return (
                f"The base URL ({self.sources['base_url']}) is not an http:// or https:// address "
                "such as http://localhost:11434/v1."
            )
        if not re.fullmatch(r"[!-~]*", self.api_key):
            return f"The key ({self.sources['api_key']}) has a space or a non-ASCII character. Copy it again."
        return ""


def load_settings(
    model: str | None = None,
    base_url: str | None = None,
    api_key: str | None = None,
    provider: str = "openai-chat",
) -> Settings:
    """Gather one provider's settings, leaving `os.environ` as it is. What is wrong is raised by `check`."""
    given = {"model": model, "base_url": base_url, "api_key": api_key}
    names = _ANTHROPIC_NAMES if provider == "anthropic" else _OPENAI_NAMES
    values, sources, problem = dict.fromkeys(given, ""), {}, ""
    dotenv = _Dotenv()
    for what, value in given.items():
        try:
            found = _model(value, provider, dotenv) if what == "model" else _first(value, names[what], dotenv)
            values[what], sources[what] = found
        except ConfigError as error:
            problem, sources[what] = str(error), "not set"
    if not values["base_url"]:
        values["base_url"], sources["base_url"] = _default_url(provider), "default"
    key = re.sub(r"^Bearer\s+", "", values["api_key"])
    return Settings(values["model"], _tidy_url(values["base_url"], provider), key, sources, problem, provider)


def choose_provider(model: str | None = None) -> tuple[str, str | None]:
    """The provider that a name asks for, or "", and the rest of the name. Without one, the settings choose."""
    if name := _tidy(model):
        return _split_provider(name)
    with suppress(ConfigError):  # `check` tells of a .env that cannot be read
        dotenv = _Dotenv()
        if name := _first(None, _MODEL, dotenv)[0]:
            return _split_provider(name)[0], None
        if _first(None, ("ANTHROPIC_MODEL",), dotenv)[0]:
            return "anthropic", None
    return "", None


def chosen_settings(model: str | None = None, base_url: str | None = None) -> Settings:
    """The settings of the provider that `choose_provider` gives."""
    provider, model = choose_provider(model)
    return load_settings(model, base_url, provider=provider or "openai-chat")


def _split_provider(name: str) -> tuple[str, str]:
    """Any other colon is part of the model's name, as in "qwen3:8b"."""
    provider, _, model = name.partition(":")
    return (provider.lower(), model.strip()) if provider.lower() in PROVIDERS else ("", name)


def _model(given: str | None, provider: str, dotenv: _Dotenv) -> tuple[str, str]:
    """A name in code is taken as it is, since the class has chosen the provider."""
    name, source = _first(given, _MODEL, dotenv)
    if source == "argument":
        return name, source
    named, name = _split_provider(name)
    if provider == "anthropic" and not (named == "anthropic" and name):
        return _first(None, ("ANTHROPIC_MODEL",), dotenv)
    if provider != "anthropic" and named == "anthropic":
        raise ConfigError(f"{source} names a model of Anthropic's. Use AnthropicChat(), or leave out llm=.")
    return name, source


def _default_url(provider: str) -> str:
    return ANTHROPIC_URL if provider == "anthropic" else OPENAI_URL


def setting(name: str) -> str:
    """Read a variable from the environment, or else from `.env`. It is "" if neither sets it."""
    return _first(None, (name,), _Dotenv())[0]


def all_settings() -> list[tuple[str, str]]:
    """Every variable of the environment and of `.env`, as far as that can be read."""
    try:
        return [*os.environ.items(), *_Dotenv().contents[0].items()]
    except ConfigError:
        return list(os.environ.items())


def _first(given: str | None, names: tuple[str, ...], dotenv: _Dotenv) -> tuple[str, str]:
    if value := _tidy(given):
        return value, "argument"
    for name in names:
        if value := _tidy(os.environ.get(name)):
            return value, f"{name} in the environment"
    for name in names:
        if value := _tidy(dotenv.get(name)):
            return value, f"{name} in {dotenv.path}"
    return "", "not set"


def _tidy(value: str | None) -> str:
    # Docker's --env-file and cmd's `set` leave the quotes in the value.
    return (value or "").translate(_INVISIBLE).strip().strip(_QUOTES).strip()


def _tidy_url(url: str, provider: str) -> str:
    url, mark, query = url.partition("#")[0].partition("?")
    url = re.sub(r"/+(chat/completions|embeddings|responses|messages)$", "", url.rstrip("/"))
    if provider == "anthropic":  # its SDK's base URL has no /v1, and other tools' has
        url = url.removesuffix("/v1")
    if re.match(r"(localhost|\[::1\]|[\d.]+|[\w-]+(?=:))(:\d+)?(/|$)", url):
        url = f"http://{url}"
    elif re.match(r"([\w-]+\.)+[a-z]+(:\d+)?(/|$)", url):
        url = f"https://{url}"
    return re.sub(r"(?i)^https?:", lambda scheme: scheme[0].lower(), url) + mark + query


def host_of(url: str) -> str:
    """The URL's host, or "" if the URL is malformed."""
    try:
        parts = urlsplit(url)
        return (parts.hostname or "") if parts.port != 0 else ""
    except ValueError:
        return ""


class _Dotenv:
    """The project's `.env`, read when it is first asked."""

    @cached_property
    def path(self) -> Path | None:
        """The nearest one, from the working folder up to the project's root and no further."""
        try:
            here = Path.cwd()
        except OSError:
            return None
        nearest = None
        for folder in (here, *here.parents):
            if nearest is None and os.path.isfile(folder / ".env"):
                nearest = folder / ".env"
                if folder == here:
                    return nearest
            if os.path.exists(folder / "pyproject.toml") or os.path.exists(folder / ".git"):
                return nearest
        return None

    def get(self, name: str) -> str | None:
        values, lines = self.contents
        if name not in values:
            for number, line in enumerate(lines, 1):
                if re.match(rf"\W*(export\s+)?{name}\b", line) and not line.lstrip().startswith("#"):
                    raise ConfigError(
                        f"{self.path}, line {number}: cannot read {name}. Write it as {name}=value, "
                        "and close any quote on or above that line."
                    )
        return values.get(name)

    @cached_property
    def contents(self) -> tuple[dict[str, str], list[str]]:
        """The values by upper-case name, and the file's lines."""
        if self.path is None:
            return {}, []
        from dotenv import dotenv_values
        from dotenv.parser import parse_stream

        try:
            data = self.path.read_bytes()
        except OSError as error:
            raise ConfigError(f"Cannot read {self.path}: {error.strerror}.") from None
        if _UTF8_ASSIGNMENT.search(data):  # PowerShell's >> may have appended UTF-16.
            data = re.sub(rb"\0|\xff\xfe", b"", data)
        # Names, keys and URLs are ASCII, so an older encoding garbles only the comments.
        lines = decode(data, UNICODE_ONLY).translate(_INVISIBLE).splitlines()
        text = _OTHER_SPELLING.sub(r"\1=", "\n".join(lines))
        # python-dotenv would print a warning for each line that it cannot parse.
        parsable = "".join(line.original.string for line in parse_stream(io.StringIO(text)) if not line.error)
        values = dotenv_values(stream=io.StringIO(parsable))
        return {name.upper(): value for name, value in values.items() if value is not None}, lines
