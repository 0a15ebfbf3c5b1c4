"""A workspace as front ends and programs use it: load, call, run, decide, resume."""

from toolcrib.workspace.sync import BlockingWorkspace, ToolRegistry
from toolcrib.workspace.workspace import Workspace

__all__ = ["BlockingWorkspace", "ToolRegistry", "Workspace"]
