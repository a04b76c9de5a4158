"""The format of the lists that the company keeps in files, such as that of the installed packages."""

import json
from pathlib import Path

from rolecall import ConfigError

_VERSION = 1


def list_as_json(items: list[str]) -> bytes:
    return json.dumps({"version": _VERSION, "items": items}).encode()


def read_list(file: Path, if_damaged: str) -> list[str]:
    """A missing file is an empty list. `if_damaged` is the advice in the ConfigError for a damaged one."""
    try:
        data = json.loads(file.read_bytes())
    except (FileNotFoundError, NotADirectoryError):
        return []
    except OSError as error:
        raise ConfigError(f"{file} cannot be read ({error.strerror}).") from None
    except ValueError as error:
        raise ConfigError(f"{file} is damaged ({error}). {if_damaged}") from None
    match data:
        case {"version": int(version)} if version > _VERSION:
            raise ConfigError(
                f"{file} has format version {version}, and this rolecall reads up to {_VERSION}. "
                "Upgrade rolecall."
            )
        case {"version": 1, "items": list(items)} | list(items) if all(isinstance(i, str) for i in items):
            return items
    raise ConfigError(f"{file} is damaged (it holds no list of texts). {if_damaged}")
