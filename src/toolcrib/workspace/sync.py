"""A workspace for programs that are not async."""

import asyncio
import functools
import inspect
import os
import threading
from collections.abc import Callable, Coroutine
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, Self

from toolcrib.core.errors import NotFound, ToolcribError, suggest
from toolcrib.workspace.callables import ToolFunction, with_adapters
from toolcrib.workspace.workspace import Workspace


class BlockingWorkspace:
    """Every method of Workspace but `stream`, blocking. It can be shared between threads, and works in notebooks."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, name="toolcrib", daemon=True)
        self._thread.start()
        self._blocking(workspace.__aenter__)()

    @classmethod
    def open(cls, path: str | os.PathLike[str] = "toolcrib.yaml", **options: Any) -> Self:
        return cls(Workspace.open(path, **options))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        if not self._loop.is_closed():
            self._blocking(self._workspace.aclose)()
            self._loop.call_soon_threadsafe(self._loop.stop)
            self._thread.join()
            self._loop.close()

    def function(self, address: str) -> ToolFunction:
        return with_adapters(self._blocking(self._blocking(self._workspace.function)(address)))

    def functions(self) -> list[ToolFunction]:
        return [with_adapters(self._blocking(function)) for function in self._blocking(self._workspace.functions)()]

    def __getattr__(self, name: str) -> Any:
        found = getattr(self._workspace, name)
        return self._blocking(found) if inspect.iscoroutinefunction(found) else found

    def _blocking(self, function: Callable[..., Coroutine[Any, Any, Any]]) -> Callable[..., Any]:
        @functools.wraps(function)
        def wait(*values: Any, **options: Any) -> Any:
            if self._loop.is_closed():
                raise ToolcribError("The workspace has been closed. Use its tools inside its `with` block.")
            future = asyncio.run_coroutine_threadsafe(function(*values, **options), self._loop)
            try:
                return future.result()
            finally:
                future.cancel()

        # Frameworks that unwrap a function would take this one for async.
        del wait.__wrapped__
        return wait


class ToolRegistry(AbstractContextManager["ToolRegistry"]):
    """A manifest's tools as plain functions. Their calls pass the same guards as an agent's."""

    def __init__(self, path: str | os.PathLike[str] = "config/tools.yaml", *, profile: str | None = None) -> None:
        if not Path(path).exists():
            raise NotFound(f"There is no manifest {Path(path).absolute()}. Give ToolRegistry the path of yours.")
        self.workspace = BlockingWorkspace.open(path, profile=profile)
        """For all else, such as deciding about a write that waits."""

    def get_tool_method(self, tool: str, method: str | None = None) -> ToolFunction:
        """By the names in the manifest. `method` can be left out where the tool has only one."""
        actions = {one.name.removeprefix(f"{tool}."): one.name for one in self.workspace.actions(tool)}
        if function := getattr(getattr(self.workspace.manifest.tools.get(tool), "config", None), "function", None):
            actions[function.replace(":", ".").rpartition(".")[2]] = tool
        if method is not None and method not in actions:
            raise NotFound(f'The tool "{tool}" has no method "{method}"{suggest(method, actions)}')
        return self.workspace.function(tool if method is None else actions[method])

    def get_all_callable_tools(self) -> list[ToolFunction]:
        """Those that are enabled and available, each with a `name` that is legal for every model."""
        return self.workspace.functions()

    def close(self) -> None:
        self.workspace.close()

    def __exit__(self, *_: object) -> None:
        self.close()
