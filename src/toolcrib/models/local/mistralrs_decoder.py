"""Decoding on mistral.rs, for GGUF files and for the architectures that have no graph in `onnx_graph`."""

import os
import platform
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import psutil

from toolcrib.models.local.jobs import Job, Piece, TooLong

# On a CPU the runtime keeps the attention cache of every prompt, and has no way to drop one. So the process is
# replaced once it has grown by this share of the free memory.
_MEMORY_SHARE = 1 / 3
_MOST_GROWTH = 8 << 30


class MistralrsDecoder:
    def __init__(self, path: Path) -> None:
        os.environ["RUST_BACKTRACE"] = "0"  # It would be part of each error message.
        # Threads that spin while they wait make the model many times slower once anything else wants a core.
        os.environ.setdefault("CANDLE_BARRIER_POOL_SPIN_LIMIT", "0")
        from mistralrs import Runner, Which

        with tempfile.TemporaryDirectory() as folder:
            # Only its chat requests stream, and their prompt is already complete.
            (unchanged := Path(folder, "template.jinja")).write_text("{{ messages[0]['content'] }}")
            runner: Any = partial(
                Runner, max_seqs=1, prefix_cache_n=4, token_source="none", jinja_explicit=str(unchanged)
            )
            if path.is_file():
                which = Which.GGUF(quantized_model_id=str(path.parent), quantized_filename=path.name)
                self._runner = runner(which)
            else:
                self._runner = runner(Which.Plain(model_id=str(path)), in_situ_quant=_quantisation())
        growth = min(psutil.virtual_memory().available * _MEMORY_SHARE, _MOST_GROWTH)
        self._most_memory = psutil.Process().memory_info().rss + growth

    def is_full(self) -> bool:
        return bool(psutil.Process().memory_info().rss > self._most_memory)

    def generate(self, prompt: str, grammar: str, job: Job) -> Iterator[Piece]:
        from mistralrs import ChatCompletionRequest

        if (read := len(self._runner.tokenize_text(prompt, False, None))) >= job.context:
            raise TooLong(f"the request has {read} tokens, and its context is {job.context}.")
        yield Piece(read=read)
        request = ChatCompletionRequest(
            messages=[{"role": "user", "content": prompt}],
            model="default",
            stream=True,
            enable_thinking=False,
            max_tokens=max(job.max_tokens, 1),
            temperature=job.temperature,
            grammar_type="lark" if grammar else None,
            grammar=grammar or None,
        )
        # Read to its end, or the runtime does not keep the prompt.
        for chunk in self._runner.send_chat_completion_request(request):
            choice, written = chunk.choices[0], chunk.usage.completion_tokens if chunk.usage else 0
            yield Piece(choice.delta.content or "", written=written, ended=choice.finish_reason == "stop")


def _quantisation() -> str:
    """8 bits lose least, but on x86 the runtime's fast 8-bit kernels need VNNI, and its 4-bit ones only AVX2."""
    if platform.machine().lower() not in ("x86_64", "amd64"):
        return "Q8_0"
    processor = Path("/proc/cpuinfo")
    return "Q8_0" if processor.is_file() and b"_vnni" in processor.read_bytes() else "Q4K"
