"""Agents as A2A cards, runs as tasks, and messages as prompts."""

from importlib.metadata import version
from urllib.parse import quote

from a2a import types
from a2a.types import Message, Part, Role, Task, TaskState, TaskStatus
from a2a.utils.errors import ContentTypeNotSupportedError
from google.protobuf.json_format import MessageToDict, ParseDict

from toolcrib.core.documents import Run, RunStatus
from toolcrib.core.values import Json, JsonObject, dump, whole_numbers
from toolcrib.manifest import AgentConfig

STATES: dict[RunStatus, TaskState] = {
    "running": TaskState.TASK_STATE_WORKING,
    # Not INPUT_REQUIRED: no message from the client can stand in for the person's decision.
    "waiting": TaskState.TASK_STATE_AUTH_REQUIRED,
    "completed": TaskState.TASK_STATE_COMPLETED,
    "limit": TaskState.TASK_STATE_FAILED,
    "failed": TaskState.TASK_STATE_FAILED,
    "cancelled": TaskState.TASK_STATE_CANCELED,
}
_MODES = ["text/plain", "application/json"]


def card(agent: AgentConfig, base_url: str) -> JsonObject:
    url, description = f"{base_url}a2a/{quote(agent.name, safe='')}", agent.description or agent.name
    bearer = types.SecurityScheme(http_auth_security_scheme=types.HTTPAuthSecurityScheme(scheme="Bearer"))
    skill = types.AgentSkill(
        id=agent.name, name=agent.name, description=description, tags=[agent.name], examples=agent.triggers
    )
    document: JsonObject = MessageToDict(
        types.AgentCard(
            name=agent.name,
            description=description,
            version=version("toolcrib"),
            supported_interfaces=[types.AgentInterface(url=url, protocol_binding="JSONRPC", protocol_version="1.0")],
            capabilities=types.AgentCapabilities(streaming=True, push_notifications=False),
            security_schemes={"key": bearer},
            security_requirements=[types.SecurityRequirement(schemes={"key": types.StringList()})],
            default_input_modes=_MODES,
            default_output_modes=_MODES,
            skills=[skill],
        )
    )
    return document


def prompt_of(message: Message) -> str:
    if not all(part.HasField("text") or part.HasField("data") for part in message.parts):
        raise ContentTypeNotSupportedError("This agent takes text and data parts, and no files.")
    return "\n".join(
        part.text if part.HasField("text") else dump(whole_numbers(MessageToDict(part.data))) for part in message.parts
    )


def task_of(run: Run, history: int | None = None) -> Task:
    task = Task(id=run.id, context_id=run.session_id, status=TaskStatus(state=STATES[run.status]))
    if run.status == "completed":
        part = Part(text=run.text) if run.output is None else _data(run.output)
        task.artifacts.append(types.Artifact(artifact_id="answer", name="answer", parts=[part]))
    elif run.status != "running":
        items = [{"id": item.id, "reason": item.reason, "tool": item.tool} for item in run.pending]
        named = ", ".join(f"{item.id}: {item.tool}, {item.reason.replace('_', ' ')}" for item in run.pending)
        waits = f"It waits for a person on this server ({named}). Do not send it again; ask for the task later."
        said = remark(task, run.status, f"{run.text} {waits if items else ''}".strip())
        said.metadata.update({"pending": items})
        task.status.message.CopyFrom(said)
    if history != 0:
        question = remark(task, "question", run.question)
        question.role = Role.ROLE_USER
        task.history.append(question)
    return task


def remark(task: Task, name: str, text: str) -> Message:
    return Message(
        message_id=f"{task.id}:{name}",
        task_id=task.id,
        context_id=task.context_id,
        role=Role.ROLE_AGENT,
        parts=[Part(text=text)],
    )


def _data(value: Json) -> Part:
    """As JSON text where protobuf, whose numbers are all floats, would change it."""
    try:
        part: Part = ParseDict({"data": value, "mediaType": "application/json"}, Part())
        if MessageToDict(part.data) == value:
            return part
    except (OverflowError, ValueError):
        pass
    return Part(text=dump(value), media_type="application/json")
