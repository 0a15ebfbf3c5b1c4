"""The folder in which tools hand each other files by name: `files/`, or a person's own in it."""

import os
import secrets
import stat
import tempfile
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path, PureWindowsPath
from typing import BinaryIO

from toolcrib.core.errors import ToolError, suggest
from toolcrib.core.folders import PEOPLE, SHARED, lent_to, top_of
from toolcrib.core.tools import CallContext
from toolcrib.core.values import Json
from toolcrib.kinds import dry_run

_MAX_NAME_BYTES = 200
_NO_LINK = getattr(os, "O_NOFOLLOW", 0) | getattr(os, "O_NONBLOCK", 0) | getattr(os, "O_BINARY", 0)


@dataclass
class NewFile:
    stream: BinaryIO
    name: str
    """The name that was asked for, and once the file is complete, the name that it got."""


def find_file(folder: Path, name: str, context: CallContext | None = None) -> Path:
    """The regular file that `name` means, in `folder` or else in `files/shared/`. To read it, use open_file."""
    top, own = top_of(folder), _inside(folder, name)
    unsaved = dry_run.files(context.session_id) if context and context.dry_run else []
    if own in unsaved or os.path.isfile(own):  # noqa: PTH113
        return own
    parts, shared = _parts(folder, name), top.resolve() / SHARED
    others = [shared.joinpath(*parts), *([top.resolve().joinpath(*parts)] if parts[0] == SHARED else [])]
    if context and context.person:
        others.append(lent_to(top.resolve(), context.person, context.session_id).joinpath(*parts))
    for path in others:
        if os.path.realpath(path) == str(path) and os.path.isfile(path):  # noqa: PTH113
            return path
    listed = [entry for place in (_real(folder), shared) if not place.is_symlink() for entry in place.glob("[!.]*")]
    present = [entry.name for entry in listed if not entry.is_symlink() and entry.is_file()]
    present += [path.name for path in unsaved if path.parent == _real(folder)]
    raise ToolError(f'There is no file "{name}" in the files folder{suggest(name, present)}')


def people_with(files: Path, name: str) -> list[Path]:
    """The people's folders that hold a file of this name."""
    parts = _parts(files, name)
    return [folder for folder in (files / PEOPLE).glob("[!.]*") if os.path.isfile(folder.joinpath(*parts))]  # noqa: PTH113


def open_file(folder: Path, name: str, context: CallContext | None = None) -> BinaryIO:
    """Open for reading, even while a shell command is swapping names for links."""
    path = find_file(folder, name, context)
    if context and context.dry_run and (unsaved := dry_run.read_file(context.session_id, path)):
        return unsaved
    return open_inside(top_of(folder), path)


def open_inside(top: Path, path: Path) -> BinaryIO:
    """Open `path`, which is under the real path of `top`, through no link below `top`."""
    try:
        with _holding(top, path.parent, create=False) as (parent, base):
            descriptor = os.open(base / path.name, os.O_RDONLY | _NO_LINK, dir_fd=parent)
    except OSError as error:
        raise ToolError(f'"{path.name}" cannot be read: {error.strerror}.') from error
    if not stat.S_ISREG(os.fstat(descriptor).st_mode):
        os.close(descriptor)
        raise ToolError(f'"{path.name}" is not a regular file.')
    return os.fdopen(descriptor, "rb")


def create_file(folder: Path, name: str, context: CallContext) -> AbstractContextManager[NewFile]:
    """Write a file that appears whole or not at all. A taken name gets a number: `sales-2.csv`.

    In a dry run it does not appear, and only that session's later calls can read it.
    """
    return (_unsaved if context.dry_run else _saved)(folder, name, context)


def numbered(path: Path) -> Iterator[Path]:
    """`sales.csv`, `sales-2.csv` and so on."""
    suffix = "".join(path.suffixes[-2:]) if path.name.lower().endswith(".gz") else path.suffix
    yield path
    for number in count(2):
        yield path.with_name(f"{path.name.removesuffix(suffix)}-{number}{suffix}")


def require_unchanged(context: CallContext, key: str, now: Json) -> None:
    """Hold a write to the files that its preview showed under `key`, since another call may have rewritten one."""
    if context.preview is not None and context.preview.get(key) != now:
        raise ToolError("A file changed just as it was to be sent. Nothing was sent.")


@contextmanager
def _unsaved(folder: Path, name: str, context: CallContext) -> Iterator[NewFile]:
    wanted = _inside(folder, name)
    with ExitStack() as stack:
        file = stack.enter_context(tempfile.TemporaryFile(buffering=0))
        with os.fdopen(file.fileno(), "wb", closefd=False) as stream:
            yield (new := NewFile(stream, name))
        free = (path for path in numbered(wanted) if not os.path.lexists(path))
        path = next(path for path in free if dry_run.keep_file(context.session_id, path, file))
        new.name = path.relative_to(_real(folder)).as_posix()
        stack.pop_all()


@contextmanager
def _saved(folder: Path, name: str, context: CallContext) -> Iterator[NewFile]:
    wanted = _inside(folder, name)
    with ExitStack() as stack:
        try:
            parent, base = stack.enter_context(_holding(top_of(folder), wanted.parent, create=True))
            partial = base / f".partial-{secrets.token_hex(8)}"
            descriptor = _create(partial, parent)
        except OSError as error:
            raise ToolError(f'"{name}" cannot be written: {error.strerror}.') from error
        stack.callback(_remove, partial, parent)
        # The descriptor outlives the stream, which some writers close themselves.
        try:
            with os.fdopen(descriptor, "wb", closefd=False) as stream:
                new = NewFile(stream, name)
                yield new
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
        path = wanted.with_name(_publish(partial, wanted.name, parent))
        new.name = path.relative_to(_real(folder)).as_posix()
        context.created_files.append(path)


@contextmanager
def _holding(folder: Path, inner: Path, create: bool) -> Iterator[tuple[int | None, Path]]:
    """A descriptor of `inner`, reached through no link, and the path that names in it are joined to."""
    has_descriptors = os.open in os.supports_dir_fd
    if create:
        (folder.resolve() if has_descriptors else inner).mkdir(parents=True, exist_ok=True)
    if not has_descriptors:
        # Windows, which has no shell kind to race with either.
        yield None, inner
        return
    with ExitStack() as stack:
        stack.callback(os.close, parent := os.open(folder, os.O_RDONLY | os.O_DIRECTORY))
        for part in inner.relative_to(folder.resolve()).parts:
            if create:
                with suppress(FileExistsError):
                    os.mkdir(part, dir_fd=parent)
            stack.callback(os.close, parent := os.open(part, os.O_RDONLY | os.O_DIRECTORY | _NO_LINK, dir_fd=parent))
        yield parent, Path()


def _create(path: Path, parent: int | None) -> int:
    return os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL | _NO_LINK, 0o666, dir_fd=parent)


def _remove(path: Path, parent: int | None) -> None:
    with suppress(FileNotFoundError):
        os.unlink(path, dir_fd=parent)


def _publish(partial: Path, name: str, parent: int | None) -> str:
    for path in numbered(partial.with_name(name)):
        with suppress(FileExistsError):
            try:
                os.link(partial, path, src_dir_fd=parent, dst_dir_fd=parent, follow_symlinks=False)
            except (OSError, NotImplementedError):
                # The name is taken, as the next line finds too, or this file system has no hard links.
                os.close(_create(path, parent))
                os.replace(partial, path, src_dir_fd=parent, dst_dir_fd=parent)
            break
    return path.name


def _real(folder: Path) -> Path:
    """`files/` may be a link. A person's folder may not, since the operator's shell could have made it one."""
    return (top := top_of(folder)).resolve() / folder.relative_to(top)


def _inside(folder: Path, name: str) -> Path:
    # Resolving follows links, which a shell command could have pointed at anything.
    path = Path(os.path.realpath(folder.joinpath(*_parts(folder, name))))
    if _real(folder) not in path.parents:
        raise _outside(name)
    return path


def _parts(folder: Path, name: str) -> tuple[str, ...]:
    # `pwd` in the shell gives whole paths, and the sandbox shows a person's folder in the place of `files/`.
    top, text = top_of(folder), name.strip()
    for start in (_real(folder), top.resolve()):
        text = text.removeprefix(f"{start}{os.sep}")
    # Windows rules read both kinds of slash, and drive letters.
    written = PureWindowsPath(text[1:] if text.startswith(f"/{SHARED}/") else text)
    parts = written.parts[1:] if len(written.parts) > 1 and written.parts[0] == top.name else written.parts
    if not parts or not str(written).isprintable() or len(str(written).encode()) > _MAX_NAME_BYTES:
        raise ToolError(f"A file name needs 1 to {_MAX_NAME_BYTES} printable characters, such as report.csv.")
    if written.anchor or ".." in parts:
        raise _outside(name)
    return parts


def _outside(name: str) -> ToolError:
    return ToolError(f'"{name}" is outside the files folder. Give a plain name, such as report.csv.')
