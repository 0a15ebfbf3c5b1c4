"""The embedded model as a wire. It runs in a child process, which `process` looks after."""

import re
from importlib.util import find_spec
from pathlib import Path

from toolcrib.core.errors import ContextOverflow, ModelError, Unavailable
from toolcrib.core.extras import install_command
from toolcrib.core.model import Reply, Request
from toolcrib.core.model_settings import ModelConfig
from toolcrib.core.values import Json, JsonObject
from toolcrib.models.local.process import process_for
from toolcrib.models.providers import Provider
from toolcrib.models.schemas import for_decoding
from toolcrib.models.wire import CALL_TAG

_HUB_ID = re.compile(r"\w[\w.-]*/\w[\w.-]*", re.ASCII)
# The first retry has the error to go by and stays greedy. Later ones need chance to get anywhere new.
_RETRY_TEMPERATURE = 0.7


class Embedded:
    def __init__(self, name: str, config: ModelConfig, provider: Provider, root: Path) -> None:
        if not all(map(find_spec, ("mistralrs", "huggingface_hub", "psutil"))):
            raise Unavailable(f"{name} needs the embedded runtime. Run `{install_command('local')}`.")
        self._name = name
        self._config = config
        self._max_tokens = provider.max_tokens
        self._root = root

    async def send(self, request: Request, schema: JsonObject | None = None) -> Reply:
        return _reply(await self._run(request, words=schema or _answer_shape(request)))

    async def write(self, request: Request, calls: JsonObject | None, *, words: bool) -> Reply:
        return _reply(await self._run(request, calls=calls, words=words and (_answer_shape(request) or "prose")))

    async def call_probability(self, request: Request) -> float:
        return float((await self._run(request, peek=True))["call_probability"])

    async def _run(self, request: Request, **held_to: Json) -> JsonObject:
        job = {
            "messages": [{"role": message.role, "content": message.text} for message in request.messages],
            "max_tokens": self._max_tokens,
            "temperature": self._config.temperature or (_RETRY_TEMPERATURE if request.failures > 1 else 0),
            "tag": CALL_TAG,
            **held_to,
        }
        end = await process_for(self._source()).generate(job, request, self._config.timeout)
        if "error" in end:
            kind = ContextOverflow if "sequence length" in end["error"] else ModelError
            raise kind(f"{self._name} failed: {end['error']}")
        return end

    async def aclose(self) -> None:
        """The weights stay loaded for the next workspace; the child ends with this process."""

    def _source(self) -> str:
        """An absolute path, or a Hugging Face id."""
        model = self._config.model.strip()
        path = self._root / Path(model).expanduser()
        if path.exists():
            return str(path.absolute())
        if _HUB_ID.fullmatch(model) and not model.lower().endswith(".gguf"):
            return model
        raise Unavailable(f'{path} does not exist, and "{model}" is not a Hugging Face id such as Qwen/Qwen3-1.7B.')


def _answer_shape(request: Request) -> JsonObject | None:
    return request.answer_schema and for_decoding(request.answer_schema)


def _reply(end: JsonObject) -> Reply:
    return Reply(end["reply"], (), "length" if end["cut"] else "done", end["tokens_in"], end["tokens_out"])
