"""A model's files: finding or downloading them, and loading them through a cache of quantised weights."""

import hashlib
import json
import os
import platform
import shutil
import sys
from collections.abc import Callable
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any

from filelock import FileLock
from platformdirs import user_cache_path

from toolcrib.core.errors import Unavailable

_FILES = ["config.json", "generation_config.json", "tokenizer*.json", "chat_template.*", "model*.safetensors*"]
# Binds on a GPU only; for a CPU, see `worker`.
_KEPT_PROMPTS = 4


def locate(source: str, notify: Callable[[str], None]) -> Path:
    """A GGUF file, or a folder of safetensors weights."""
    path = Path(source)
    if not path.is_absolute():
        path = _from_hub(source, notify)
    if not (path.suffix.lower() == ".gguf" if path.is_file() else _complete(path)):
        raise Unavailable(
            f"{source} is not a model: give a .gguf file, or a folder or Hugging Face id that has config.json, "
            "tokenizer.json and model.safetensors."
        )
    return path


def load(source: str, path: Path, notify: Callable[[str], None]) -> Any:
    from mistralrs import Runner, Which

    def run(which: Any, **more: Any) -> Any:
        return Runner(which, max_seqs=1, prefix_cache_n=_KEPT_PROMPTS, token_source="none", **more)

    if path.is_file():
        notify(f"Loading {source}.")
        return run(Which.GGUF(quantized_model_id=str(path.parent), quantized_filename=path.name))
    quantisation = _quantisation()
    cached = _cache_folder(path, quantisation)
    notify(f"Loading {source}." if cached.is_dir() else f"Loading {source}; the first time takes longer.")
    # A cache that is damaged, full or read-only costs time, and must not cost the model.
    with suppress(OSError, ValueError):
        cached.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(f"{cached}.lock"):
            if shards := sorted(map(str, cached.glob("*.uqff"))):
                with suppress(ValueError):
                    return run(Which.Plain(model_id=str(cached), from_uqff=shards))
            partial = Path(f"{cached}.partial")
            for stale in (cached, partial):
                shutil.rmtree(stale, ignore_errors=True)
            partial.mkdir()
            try:
                which = Which.Plain(model_id=str(path), write_uqff=str(partial / "weights.uqff"))
                runner = run(which, in_situ_quant=quantisation)
                _publish(partial, cached)
            finally:
                shutil.rmtree(partial, ignore_errors=True)
            return runner
    return run(Which.Plain(model_id=str(path)), in_situ_quant=quantisation)


def _quantisation() -> str:
    """8 bits lose least, but on x86 the runtime's fast 8-bit kernels need VNNI, and its 4-bit ones only AVX2."""
    if platform.machine().lower() not in ("x86_64", "amd64"):
        return "Q8_0"
    processor = Path("/proc/cpuinfo")
    return "Q8_0" if processor.is_file() and b"_vnni" in processor.read_bytes() else "Q4K"


def _publish(partial: Path, cached: Path) -> None:
    for file in partial.iterdir():
        with file.open("r+b") as stream:
            os.fsync(stream.fileno())
    partial.rename(cached)


def _cache_folder(path: Path, quantisation: str) -> Path:
    files = sorted(file for pattern in _FILES for file in path.glob(pattern))
    identity = [version("mistralrs"), [(str(file), file.stat().st_size, file.stat().st_mtime_ns) for file in files]]
    digest = hashlib.sha256(json.dumps(identity).encode()).hexdigest()[:16]
    return user_cache_path("toolcrib", appauthor=False) / "weights" / f"{quantisation}-{digest}"


def _complete(folder: Path) -> bool:
    """An interrupted download leaves a folder with only some of the files."""
    index = folder / "model.safetensors.index.json"
    shards = json.loads(index.read_bytes())["weight_map"].values() if index.is_file() else ["model.safetensors"]
    return all(
        (folder / name).is_file() for name in {"config.json", "tokenizer.json", "tokenizer_config.json", *shards}
    )


def _from_hub(repository: str, notify: Callable[[str], None]) -> Path:
    import huggingface_hub as hub

    config = hub.try_to_load_from_cache(repository, "config.json")
    if isinstance(config, str) and _complete(Path(config).parent):
        return Path(config).parent
    try:
        # One request with no retries, so that a fallback takes over at once where the hub is out of reach.
        hub.get_hf_file_metadata(hub.hf_hub_url(repository, "config.json"), timeout=10)
        notify(f"Downloading {repository} from Hugging Face.")
        folder = Path(hub.snapshot_download(repository, allow_patterns=_FILES))
        print("\n", file=sys.stderr)  # The progress bars leave the cursor above their last line.
        return folder
    except Exception as error:
        status = getattr(getattr(error, "response", None), "status_code", None)
        if status in (401, 403, 404):
            reason = f"Hugging Face answered {status}. Check the id; a gated model needs HF_TOKEN"
        else:
            reason = str(error).partition("\n")[0].rstrip(".") or type(error).__name__
        raise Unavailable(f"{repository} cannot be downloaded: {reason}.") from None
