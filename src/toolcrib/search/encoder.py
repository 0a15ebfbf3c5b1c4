"""An ONNX sentence-embedding model, from Hugging Face or a folder."""

import hashlib
import os
import threading
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from toolcrib.core.errors import Unavailable
from toolcrib.search.words import bounded, condensed, in_english, words

DEFAULT_MODEL = "Xenova/all-MiniLM-L6-v2"
Vector = NDArray[np.float32]

_WEIGHTS = ("onnx/model_quantized.onnx", "onnx/model.onnx", "model.onnx")
_MAX_TOKENS = 128
# Time grows with every token, and a longer request says the same without its stop words.
_WORDY_TOKENS = 40
_loading = threading.Lock()
_loaded: dict[str, "Encoder | str"] = {}


class Encoder:
    def __init__(self, folder: Path, *, english_only: bool) -> None:
        os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
        import onnxruntime
        from tokenizers import Tokenizer

        weights, vocabulary = _weights(folder), folder / "tokenizer.json"
        if weights is None:
            raise FileNotFoundError(f"it needs tokenizer.json and one of {', '.join(_WEIGHTS)}")
        onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        # More threads gain little on one short text, and take the cores of a local language model.
        options.intra_op_num_threads = 1
        self._session = onnxruntime.InferenceSession(str(weights), options, providers=["CPUExecutionProvider"])
        self._inputs = [given.name for given in self._session.get_inputs()]
        self._tokenizer = Tokenizer.from_file(str(vocabulary)).compile()
        self._english_only = english_only
        with weights.open("rb") as stream:
            self.fingerprint = hashlib.file_digest(stream, "sha256").digest()
        self.width = len(self.embed("test"))

    def embed(self, text: str) -> Vector:
        """Of length 1. Texts are never batched: a quantised model's result would depend on the rest of the batch."""
        return unit(self._run(self._tokens(text)).mean(axis=0))

    def read(self, request: str) -> Vector:
        """A row for each token."""
        tokens = self._tokens(request)
        return self._run(self._tokens(condensed(request) or request) if len(tokens) > _WORDY_TOKENS else tokens)

    def _run(self, tokens: list[int]) -> Vector:
        if len(tokens) > _MAX_TOKENS:
            tokens = tokens[: _MAX_TOKENS // 2] + tokens[-_MAX_TOKENS // 2 :]
        ids = np.array([tokens], dtype=np.int64)
        inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        output = self._session.run(None, {name: inputs[name] for name in self._inputs})[0]
        return np.asarray(output, dtype=np.float32).reshape(-1, output.shape[-1])

    def understands(self, text: str) -> bool:
        if not self._english_only:
            return True
        if (english := in_english(text)) is not None:
            return english
        # An English vocabulary holds most English words whole, and breaks up those of other languages.
        markers = len(self._tokens(""))
        whole = [len(self._tokens(word)) == markers + 1 for word in words(text) if word.isalpha()]
        return 2 * sum(whole) > len(whole)

    def _tokens(self, text: str) -> list[int]:
        text = bounded(text).encode(errors="replace").decode()
        return list(self._tokenizer.encode(text, padding=None, truncation=None).ids)


def unit(vectors: Vector) -> Vector:
    """One vector, or each row of a matrix, at length 1."""
    return np.asarray(vectors / np.linalg.norm(vectors, axis=-1, keepdims=True).clip(1e-9), dtype=np.float32)


def load(source: str) -> Encoder:
    """Once a process. A failure is kept too, so that a hub that is out of reach is waited for only once."""
    source = source or DEFAULT_MODEL
    with _loading:
        if source not in _loaded:
            try:
                path = Path(source).expanduser()
                folder = path if path.is_absolute() or path.is_dir() else _from_hub(source)
                _loaded[source] = Encoder(folder, english_only=source == DEFAULT_MODEL)
            # The runtime and the tokenizer raise plain Exceptions.
            except Exception as error:
                reason = str(error).strip().partition("\n")[0].rstrip(".") or type(error).__name__
                _loaded[source] = f"The embedding model {source} cannot be loaded: {reason}."
        if isinstance(loaded := _loaded[source], str):
            raise Unavailable(loaded)
        return loaded


def _weights(folder: Path) -> Path | None:
    """None unless the model is all there."""
    found = [folder / name for name in _WEIGHTS if (folder / name).is_file()]
    return found[0] if found and (folder / "tokenizer.json").is_file() else None


def _from_hub(repository: str) -> Path:
    import huggingface_hub as hub

    vocabulary = hub.try_to_load_from_cache(repository, "tokenizer.json")
    if isinstance(vocabulary, str) and _weights(Path(vocabulary).parent):
        return Path(vocabulary).parent
    # One request with no retries, so that search goes on at once where the hub is out of reach.
    hub.get_hf_file_metadata(hub.hf_hub_url(repository, "tokenizer.json"), timeout=10)
    present = hub.list_repo_files(repository)
    weights = [name for name in _WEIGHTS if name in present]
    return Path(hub.snapshot_download(repository, allow_patterns=["tokenizer.json", *weights[:1]]))
