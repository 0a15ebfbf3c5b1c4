"""A digest of the code behind a tool: its module, and whatever that imports, at once or inside a function."""

import ast
import hashlib
import os
import pkgutil
import sys
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path

_BY_NAME = ("import_module", "__import__")
_BLOCKS = ("body", "orelse", "finalbody", "handlers", "cases")


class Revisions:
    """Nothing is imported. Modules go by name, so that the digest is the same in any folder."""

    def __init__(
        self, folders: Sequence[str], own: Callable[[str], ModuleSpec | None], source: Callable[[str, str], bytes]
    ) -> None:
        self._folders, self._own, self._source = folders, own, source
        self._modules: dict[str, tuple[str, list[str], list[str]]] = {}
        """Each one's digest, the names that it imports, and the folders of its submodules."""

    def of(self, name: str) -> str:
        """`name` is that of a module, or of anything in one."""
        digests: dict[str, str] = {}
        waiting = [name]
        while waiting:
            if (name := waiting.pop()) and name not in digests:
                digests[name], imported, _ = self._module(name)
                waiting += [name.rpartition(".")[0], *imported]
        lines = sorted(f"{name} {digest}\n" for name, digest in digests.items() if digest)
        return hashlib.sha256("".join(lines).encode()).hexdigest()

    def _module(self, name: str) -> tuple[str, list[str], list[str]]:
        if name not in self._modules:
            self._modules[name] = self._read(name)
        return self._modules[name]

    def _read(self, name: str) -> tuple[str, list[str], list[str]]:
        parent, _, last = name.rpartition(".")
        if parent:
            folders = self._module(parent)[2]
            spec = PathFinder.find_spec(last, folders) if folders else None
        elif name in sys.stdlib_module_names:
            spec = None
        elif not (spec := self._own(name)):
            if version := _version(name):
                return version, [], []
            spec = PathFinder.find_spec(name)
        folders = list(spec.submodule_search_locations or ()) if spec else []
        if not (spec and spec.origin and Path(spec.origin).is_file()):
            return "", [], folders
        source = self._source(name, spec.origin)
        imported = list(self._imports(source, name if folders else parent)) if spec.origin.endswith(".py") else []
        # Git checks the same file out with other line ends on Windows.
        return hashlib.sha256(source.replace(b"\r\n", b"\n")).hexdigest(), imported, folders

    def _imports(self, source: bytes, package: str) -> Iterator[str]:
        try:
            tree = ast.parse(source)
        except (SyntaxError, ValueError):
            return
        for statement in _statements(tree):
            if isinstance(statement, ast.Import):
                yield from (alias.name for alias in statement.names)
            elif isinstance(statement, ast.ImportFrom):
                module = _absolute("." * statement.level + (statement.module or ""), package)
                yield from (f"{module}.{alias.name}" for alias in statement.names)
                if statement.names[0].name == "*" and module != package:
                    # A package's `__all__` may name any of its modules.
                    yield from (f"{module}.{one.name}" for one in self._submodules(module))
        for node in ast.walk(tree) if any(name.encode() in source for name in _BY_NAME) else ():
            if isinstance(node, ast.Call) and ast.unparse(node.func).endswith(_BY_NAME):
                yield from self._named(node.args[0] if node.args else node, package)

    def _submodules(self, package: str) -> Iterator[pkgutil.ModuleInfo]:
        return pkgutil.iter_modules([str(Path(folder, *package.split("."))) for folder in self._folders])

    def _named(self, name: ast.expr, package: str) -> Iterator[str]:
        """For a name that is put together as the tool runs, every module of the workspace that it could be."""
        if isinstance(name, ast.Constant):
            yield _absolute(str(name.value), package)
            return
        first = (
            name.values[0] if isinstance(name, ast.JoinedStr) else name.left if isinstance(name, ast.BinOp) else None
        )
        start = str(first.value).partition("%")[0] if isinstance(first, ast.Constant) else ""
        start = _absolute(start, package) if start.startswith(".") else start
        for folder in self._folders:
            yield from (module for module in _modules_in(folder) if module.startswith(start))


def _statements(node: ast.AST) -> Iterator[ast.AST]:
    only_for_types = (
        isinstance(node, ast.If) and getattr(node.test, "id", getattr(node.test, "attr", "")) == "TYPE_CHECKING"
    )
    for block in ("orelse",) if only_for_types else _BLOCKS:
        for child in getattr(node, block, ()):
            yield child
            yield from _statements(child)


def _absolute(name: str, package: str) -> str:
    if not (level := len(name) - len(name.lstrip("."))):
        return name
    return ".".join(filter(None, [package.rsplit(".", level - 1)[0], name[level:]]))


def _modules_in(folder: str) -> Iterator[str]:
    for parent, folders, files in os.walk(folder):
        folders[:] = [] if "pyvenv.cfg" in files else [one for one in folders if one.isidentifier() and one != "files"]
        package = Path(parent).relative_to(folder).parts
        yield from (".".join([*package, name[:-3]]).removesuffix(".__init__") for name in files if name.endswith(".py"))


@cache
def _version(package: str) -> str:
    """Kept for the life of the process, as the package's modules are."""
    from importlib import metadata

    try:
        return metadata.version(package)
    except (metadata.PackageNotFoundError, ValueError):
        if package not in sys.modules and not PathFinder.find_spec(package):
            return ""
        return " ".join(sorted(map(metadata.version, set(_distributions().get(package, ())))))


@cache
def _distributions() -> dict[str, list[str]]:
    from importlib import metadata

    return dict(metadata.packages_distributions())
