"""Decoding on ONNX Runtime. No token is read twice, and none is decoded that the grammar fixes or a guess supplies."""

import codecs
import json
from collections.abc import Iterator, Sequence
from pathlib import Path

import llguidance
import numpy as np
import onnxruntime
import psutil
from numpy.typing import NDArray

from toolcrib.core.values import as_list
from toolcrib.models.local.jobs import Job, Piece, TooLong
from toolcrib.models.local.onnx_graph import Shape

_READ_AT_ONCE = 128
_SPARE_BYTES = 1 << 30
"""The most that the attention caches of other conversations may take."""
_WORTH_KEEPING = 100
_REMEMBERED_TOKENS = 2000
# Checking a few guessed tokens costs little more than decoding one, as reading the weights takes most of the time.
_GUESSED = {6: 7, 3: 3, 2: 3, 1: 1}
"""How many tokens to guess, by how many before them have been seen in that order."""


class AttentionCache:
    """The keys and values of the tokens read last, in one buffer, and copies for a few other conversations."""

    def __init__(self, shape: Shape, room: int, spare_bytes: int = _SPARE_BYTES) -> None:
        self.buffer = np.zeros((shape.layers, 2, 1, shape.kv_heads, room, shape.head_width), np.float32)
        self.tokens: list[int] = []
        self.spares: list[tuple[list[int], NDArray[np.float32]]] = []
        self._spare_bytes = spare_bytes

    def rewind(self, prompt: Sequence[int]) -> None:
        """Hold the longest start of `prompt` that has been read before."""
        shared = _shared(self.tokens, prompt)
        best = max(range(len(self.spares)), key=lambda at: _shared(self.spares[at][0], prompt), default=None)
        spare = self.spares.pop(best) if best is not None and _shared(self.spares[best][0], prompt) > shared else None
        held = self.buffer[..., : len(self.tokens), :]
        # Copies that differ only in their last question would push the other prompts out.
        if len(self.tokens) - shared >= max(_WORTH_KEEPING, shared) and held.nbytes <= self._spare_bytes:
            while held.nbytes + sum(copy.nbytes for _, copy in self.spares) > self._spare_bytes:
                del self.spares[0]
            self.spares.append((list(self.tokens), held.copy()))
        if spare:
            self.tokens, self.buffer[..., : len(spare[0]), :] = spare
            self.rewind(prompt)
        else:
            del self.tokens[shared:]


class OnnxDecoder:
    def __init__(self, source: Path, converted: Path) -> None:
        config = json.loads((source / "config.json").read_bytes())
        self._shape = Shape.of(config)
        if (generation := source / "generation_config.json").is_file():
            config |= json.loads(generation.read_bytes())
        end_tokens = as_list(config["eos_token_id"])
        self._embeddings = np.load(converted / "embeddings.npy", mmap_mode="r")
        definition = (source / "tokenizer.json").read_text("utf-8")
        self._vocabulary = llguidance.LLTokenizer(definition, len(self._embeddings), end_tokens)
        self._end_tokens = end_tokens
        options = onnxruntime.SessionOptions()
        options.log_severity_level = 4
        options.intra_op_num_threads = _cores()
        # Threads that spin while they wait make the model many times slower once anything else wants a core.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        self._session = onnxruntime.InferenceSession(converted / "model.onnx", options, ["CPUExecutionProvider"])
        self._cache = AttentionCache(self._shape, 0)
        self._written: list[int] = []
        self._random = np.random.default_rng(0)

    def is_full(self) -> bool:
        return False

    def generate(self, prompt: str, grammar: str, job: Job) -> Iterator[Piece]:
        tokens = self._vocabulary.tokenize_str(prompt, parse_special=True)
        room = min(job.context, self._shape.positions)
        if len(tokens) >= room:
            raise TooLong(f"the request has {len(tokens)} tokens, and its context is {room}.")
        if self._cache.buffer.shape[-2] < room:
            self._cache = AttentionCache(self._shape, room)
        self._cache.rewind(tokens[:-1])
        known = len(self._cache.tokens)
        yield Piece(read=len(tokens), cached=known)
        for start in range(known, len(tokens) - _READ_AT_ONCE, _READ_AT_ONCE):
            self._read(tokens[start : start + _READ_AT_ONCE], 1)
            yield Piece(progress=(start + _READ_AT_ONCE - known) / (len(tokens) - known))
        if not job.max_tokens:
            self._read(tokens[len(self._cache.tokens) :], 1)
            return
        text, most = codecs.getincrementaldecoder("utf-8")("replace"), min(len(tokens) + job.max_tokens, room)
        for token in self._decode(tokens, grammar, job.temperature, most):
            if token in self._end_tokens:
                yield Piece(ended=True)
                return
            self._written = [*self._written[-_REMEMBERED_TOKENS:], token]
            yield Piece(text.decode(self._vocabulary.decode_bytes([token])), written=1)

    def _decode(self, tokens: list[int], grammar: str, temperature: float, most: int) -> Iterator[int]:
        """Each further token, up to `most` in all."""
        matcher = llguidance.LLMatcher(self._vocabulary, grammar, log_level=0) if grammar else None
        scores: list[tuple[int, NDArray[np.float32]]] = []
        """The logits that are already known, each with the token that it is to follow."""
        while len(tokens) < most:
            if matcher and matcher.is_error():
                raise ValueError(f"its grammar failed: {matcher.get_error()}")
            if matcher and matcher.is_stopped():
                yield self._end_tokens[0]
                return
            scores = scores if scores and scores[0][0] == tokens[-1] else []
            if forced := matcher.compute_ff_tokens() if matcher else []:
                token = forced[0]
            else:
                scores = scores or self._score(tokens, most)
                token = self._pick(scores[0][1], matcher, temperature)
            scores = scores[1:]
            tokens.append(token)
            if matcher and token not in self._end_tokens:
                matcher.consume_token(token)
            yield token

    def _score(self, tokens: list[int], most: int) -> list[tuple[int, NDArray[np.float32]]]:
        guess = _guess(tokens, self._written)[: most - len(tokens)]
        del self._cache.tokens[_shared(self._cache.tokens, tokens[:-1]) :]
        logits = self._read([*tokens[len(self._cache.tokens) :], *guess], len(guess) + 1)
        return list(zip([tokens[-1], *guess], logits, strict=True))

    def _pick(self, logits: NDArray[np.float32], matcher: llguidance.LLMatcher | None, temperature: float) -> int:
        if matcher:
            allowed = np.frombuffer(matcher.compute_bitmask(), np.uint8)
            logits = np.where(np.unpackbits(allowed, count=len(logits), bitorder="little"), logits, -np.inf)
        noise = temperature * self._random.gumbel(size=len(logits)) if temperature else 0
        return int(np.argmax(logits + noise))

    def _read(self, tokens: list[int], wanted: int) -> NDArray[np.float32]:
        """Add `tokens` to the cache, and give the logits that follow each of the last `wanted`."""
        cache, binding = self._cache, self._session.io_binding()
        length = len(cache.tokens) + len(tokens)
        inputs = {
            "embedded": self._embeddings[tokens][None].astype(np.float32),
            "wanted": np.arange(len(tokens) - wanted, len(tokens), dtype=np.int64),
            "last": np.array([length - 1], np.int32),
            "length": np.array([length], np.int32),
        }
        for name, value in inputs.items():
            binding.bind_cpu_input(name, value)
        binding.bind_output("logits")
        # The same memory as input and as output, so that the runtime only appends to it.
        for layer, pair in enumerate(cache.buffer):
            for kind, array in zip("kv", pair, strict=True):
                place = ("cpu", 0, np.float32, array.shape, array.ctypes.data)
                binding.bind_input(f"past_{kind}{layer}", *place)
                binding.bind_output(f"present_{kind}{layer}", *place)
        self._session.run_with_iobinding(binding)
        cache.tokens += tokens
        return np.array(binding.get_outputs()[0].numpy()[0])


def _guess(tokens: list[int], written: list[int]) -> list[int]:
    """What followed the last few tokens when they were last seen. Names, values and earlier drafts all recur."""
    # As text, one character a token, for the speed of its search.
    seen, end = "".join(map(chr, [*tokens, *written])), "".join(map(chr, tokens[-max(_GUESSED) :]))
    for length, count in _GUESSED.items():
        for first, last in ((len(tokens), len(seen) - 1), (0, len(tokens) - 1)):
            if (at := seen.rfind(end[-length:], first, last)) >= 0:
                return list(map(ord, seen[at + length : min(at + length + count, last + 1)]))
    return []


def _shared(first: Sequence[int], second: Sequence[int]) -> int:
    pairs = enumerate(zip(first, second, strict=False))
    return next((at for at, (one, other) in pairs if one != other), min(len(first), len(second)))


def _cores() -> int:
    """The runtime's own choice counts cores that this process may not use."""
    process = psutil.Process()
    usable = len(process.cpu_affinity()) if hasattr(process, "cpu_affinity") else psutil.cpu_count()
    return int(min(usable, psutil.cpu_count(logical=False) or usable))
