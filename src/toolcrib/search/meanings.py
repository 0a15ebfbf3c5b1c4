"""One vector for each tool, made from the vectors of its texts, which are kept on disk."""

import hashlib
import sqlite3
import threading
from collections.abc import Sequence
from contextlib import closing, suppress
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from toolcrib.search.bm25 import Match
from toolcrib.search.encoder import Encoder, Vector, unit

# Unrelated texts have a cosine similarity of about 0.1.
_LEAST_SIMILARITY = 0.15
# The most that shared words add to a similarity, and the BM25 score at which the best match gets half of that.
_WORDS_WEIGHT = 0.25
_FAIR_MATCH = 5
# So many tools get a second look, in which the request's few best-fitting tokens count for this share.
_SHORTLIST = 50
_BEST_TOKENS = 3
_TOKENS_SHARE = 0.7
_ENTRIES_A_WRITE = 50
_embedding = threading.Lock()


class Meanings:
    def __init__(self, encoder: Encoder, entries: Sequence[Sequence[str]], cache: Path | None) -> None:
        self._encoder = encoder
        self.understands = encoder.understands
        self._matrix = np.empty((len(entries), encoder.width), dtype=np.float32)
        for start in range(0, len(entries), _ENTRIES_A_WRITE):
            batch = entries[start : start + _ENTRIES_A_WRITE]
            # Of two threads that build the same index, the second finds the first one's vectors.
            with _embedding:
                vectors = _vectors(encoder, {text for texts in batch for text in texts}, cache)
            for position, texts in enumerate(batch, start):
                self._matrix[position] = unit(np.sum([vectors[text] for text in texts], axis=0))
        # Short of the mean, which would leave nothing of a lone tool.
        self._common = self._matrix.sum(axis=0) / (len(entries) + 1)

    def best(self, query: str, by_words: Sequence[Match], limit: int) -> list[int]:
        """By similarity fused with the BM25 score, leaving out a tool for which neither is evidence."""
        tokens = self._encoder.read(query)
        whole = unit(tokens.mean(axis=0))
        # Not `@`, whose BLAS threads spin on every core after a product this small.
        similarity = np.einsum("ij,j->i", self._matrix, whole)
        shared = np.zeros(len(similarity))
        for worth, positions, shares in by_words:
            shared[np.asarray(positions)] += worth * np.asarray(shares, dtype=np.float64)
        bonus = _WORDS_WEIGHT * shared / (shared.max() + _FAIR_MATCH)
        found = np.flatnonzero((shared > 0) | (similarity >= _LEAST_SIMILARITY))
        found = found[np.argsort(-(similarity + bonus)[found], kind="stable")[: max(limit, _SHORTLIST)]]
        scores = self._second_look(found, whole, tokens) + bonus[found]
        return [int(position) for position in found[np.argsort(-scores, kind="stable")[:limit]]]

    def _second_look(self, positions: NDArray[np.intp], whole: Vector, tokens: Vector) -> Vector:
        """What sets each tool apart from the rest, against the request and the part of it that fits that tool best."""
        distinct = unit(self._matrix[positions] - self._common)
        by_token = np.sort(np.einsum("ij,kj->ik", distinct, unit(tokens)))[:, -_BEST_TOKENS:].mean(axis=1)
        return np.asarray(_TOKENS_SHARE * by_token + (1 - _TOKENS_SHARE) * np.einsum("ij,j->i", distinct, whole))


def _vectors(encoder: Encoder, texts: set[str], cache: Path | None) -> dict[str, Vector]:
    vectors: dict[str, Vector] = {}
    if cache is not None:
        file = cache / "vectors.db"
        # A cache that is damaged, full or read-only costs time, and must not cost the search.
        with suppress(OSError, sqlite3.OperationalError):
            cache.mkdir(parents=True, exist_ok=True)
            # A search can come before any run, which is what keeps the state folder out of Git.
            if not (ignore := cache / ".gitignore").exists():
                ignore.write_text("*\n")
            try:
                _through_cache(encoder, texts, file, vectors)
            except sqlite3.OperationalError:
                raise
            except sqlite3.DatabaseError:
                file.unlink()
    return vectors | {text: encoder.embed(text) for text in texts - vectors.keys()}


def _through_cache(encoder: Encoder, texts: set[str], file: Path, vectors: dict[str, Vector]) -> None:
    """Fills `vectors` as it goes, so that a failed write loses none of them."""
    with closing(sqlite3.connect(file)) as database, database:
        database.execute("CREATE TABLE IF NOT EXISTS vectors (key BLOB PRIMARY KEY, vector BLOB NOT NULL)")
        new = []
        for text in texts:
            key = hashlib.sha256(encoder.fingerprint + text.encode(errors="replace")).digest()
            row = database.execute("SELECT vector FROM vectors WHERE key = ?", [key]).fetchone()
            if row and len(row[0]) == 4 * encoder.width:
                vectors[text] = np.frombuffer(row[0], dtype=np.float32)
            else:
                vectors[text] = encoder.embed(text)
                new.append((key, vectors[text].tobytes()))
        database.executemany("INSERT OR REPLACE INTO vectors VALUES (?, ?)", new)
