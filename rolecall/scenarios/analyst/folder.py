"""The folder of one answer. Nothing in it is ever written over, and the model's code sees only `.work`."""

import itertools
import os
import re
import shutil
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath
from tempfile import TemporaryFile

from rolecall import ConfigError
from rolecall.utils import replace_file

DATA, FIGURES, FILES, WORK = "data", "figures", "files", ".work"


def numbered(name: str) -> Iterator[str]:
    """chart.png, chart-2.png, chart-3.png and so on."""
    stem, ending = os.path.splitext(name)
    yield name
    yield from (f"{stem}-{number}{ending}" for number in itertools.count(2))


def is_answer_folder(path: Path, output: Path) -> bool:
    return path.parent == output and bool(re.fullmatch(r"answer-\d+", path.name))


def require_writable(output: Path) -> None:
    try:
        output.mkdir(parents=True, exist_ok=True)
        TemporaryFile(dir=output).close()
    except OSError as error:
        reason = "it is a file" if output.is_file() else error.strerror
        raise ConfigError(f"The analyst cannot write in the folder {output}: {reason}.") from None


def new_folder(output: Path) -> Path:
    """Making it is the claim, so two analysts never get the same one, even in two processes."""
    output.mkdir(parents=True, exist_ok=True)
    number = 1
    while True:
        with suppress(FileExistsError):
            (folder := output / f"answer-{number}").mkdir()
            return folder
        number += 1


def claimed_folder(output: Path, claim: str) -> Path:
    """A new folder, with the file `claim` in it. One that has it already is from a start that was cut off."""
    for found in output.glob(f"answer-*/{claim}"):
        remove_workspace(found.parent)
        shutil.rmtree(found.parent, ignore_errors=True)
    (folder := new_folder(output)).joinpath(claim).touch()
    return folder


def write_new(folder: Path, name: str, content: bytes) -> str:
    """Write under the first free name like `name`, and give that name."""
    (folder / name).parent.mkdir(parents=True, exist_ok=True)
    candidates = numbered(name)
    while True:
        with suppress(FileExistsError), (folder / (name := next(candidates))).open("xb") as file:
            file.write(content)
            return name


def figure_name(saved_as: str) -> str:
    """Only letters, digits and dashes are kept, so the name is safe both as a path and in a Markdown link."""
    stem = re.sub(r"[^\w-]+", "_", PurePosixPath(saved_as).stem)[:60]
    return f"{FIGURES}/{stem or 'figure'}.png"


def is_text(name: str) -> bool:
    """A file's name need not be valid UTF-8."""
    return name.encode(errors="replace").decode() == name


def plain_files(root: Path) -> list[str]:
    """The regular files under a folder. Links are neither listed nor followed."""
    paths = (Path(folder, name) for folder, _, names in os.walk(root) for name in names)
    regular = (path for path in paths if os.path.isfile(path) and not os.path.islink(path))
    return sorted(filter(is_text, (path.relative_to(root).as_posix() for path in regular)))


def made_by_code(folder: Path) -> list[str]:
    """The files in `.work`, except the copies of the data that a kernel with no sandbox has there."""
    names = plain_files(folder / WORK)
    return [name for name in names if not (name.startswith(f"{DATA}/") and (folder / name).exists())]


def _make_writable(root: Path) -> None:
    """Code may leave read-only folders, as an archive does, and nothing can be taken out of those."""
    for folder, folders, _ in os.walk(root):
        for path in (Path(folder, name) for name in folders):
            with suppress(OSError):
                if not path.is_symlink():
                    path.chmod(0o700)


def remove_workspace(folder: Path) -> None:
    _make_writable(folder / WORK)
    shutil.rmtree(folder / WORK, ignore_errors=True)


def empty_workspace(folder: Path) -> Path:
    remove_workspace(folder)
    (folder / WORK).mkdir(exist_ok=True)
    return folder / WORK


def keep_files(folder: Path) -> None:
    """Move what the code made to `files/`. Call this only once the kernel has ended."""
    _make_writable(folder / WORK)
    for name in made_by_code(folder):
        targets = (folder / FILES / free for free in numbered(name))
        target = next(path for path in targets if not os.path.lexists(path))
        target.parent.mkdir(parents=True, exist_ok=True)
        replace_file(folder / WORK / name, target)
    remove_workspace(folder)
