"""Tool search on ToolE: how often the right one of 199 tools is in an agent's first request to its model.

usage: python benchmarks/toole.py --data DIR [--limit N] [--seed S] [--part tune] [--no-triggers] [--json]

DIR holds tools.json, triggers.json and queries.jsonl. TOOLCRIB_EMBEDDINGS=off measures the base install.
"""

import asyncio
import json
import math
import re
import statistics
import sys
import tempfile
import time
from collections import Counter
from itertools import cycle, islice
from pathlib import Path

import reporting
from Stemmer import Stemmer

from toolcrib import Workspace
from toolcrib.engine.selection import FOR_A_PROMPT, SEARCH_TOOLS
from toolcrib.search import Entry, Index
from toolcrib.search.words import words
from toolcrib.testing import ScriptedModel

TIMED_TOOLS = 5000
TIMED_QUERIES = 300


def legal(name: str) -> str:
    return re.sub(r"\W", "_", name)


async def offered(folder: Path, entries: list[Entry], queries: list[str]) -> list[list[str]]:
    """For each query, the tools in the first request of a new session."""
    (folder / "plugins.py").write_text("def use(request: str) -> str:\n    return request\n")
    tools = [
        {"name": entry.name, "function": "plugins.use", "description": entry.description, "triggers": entry.triggers}
        for entry in entries
    ]
    agent = {"name": "assistant", "tools": [entry.name for entry in entries]}
    (folder / "toolcrib.json").write_text(json.dumps({"tools": tools, "agents": [agent]}))
    with ScriptedModel(*["Done."] * len(queries)) as model:
        async with Workspace.open(folder / "toolcrib.json", models={"default": model}) as crib:
            for query in queries:
                await crib.run("assistant", query)
    return [[spec.name for spec in request.tools if spec.name != SEARCH_TOOLS.name] for request in model.requests]


def plain_bm25(entries: list[Entry], queries: list[str]) -> list[list[str]]:
    """Textbook BM25 over names and descriptions, with stop words and English stems."""
    stem = Stemmer("english").stemWords
    documents = {entry.name: Counter(stem(words(f"{entry.name} {entry.description}"))) for entry in entries}
    average = statistics.mean(document.total() for document in documents.values())
    frequency = Counter(term for document in documents.values() for term in document)

    def score(terms: list[str], document: Counter[str]) -> float:
        damping = 1.5 * (0.25 + 0.75 * document.total() / average)
        return sum(
            math.log((len(documents) + 1) / (frequency[term] + 0.5)) * document[term] / (document[term] + damping)
            for term in terms
            if term in document
        )

    def best(query: str) -> list[str]:
        terms = stem(words(query))
        scores = Counter({name: score(terms, document) for name, document in documents.items()})
        return [name for name, found in scores.most_common(FOR_A_PROMPT) if found > 0]

    return list(map(best, queries))


def meaning_alone(cache: Path, entries: list[Entry], queries: list[str]) -> list[list[str]]:
    """The embedding model's ranking, with no score by words fused into it."""
    embeddings = Index(entries, cache=cache, embeddings=True).embeddings
    assert embeddings is not None
    return [[entries[at].name for at in embeddings.best(query, [], FOR_A_PROMPT)] for query in queries]


def timings(cache: Path, entries: list[Entry], queries: list[str]) -> dict[str, float]:
    """Over an index of the same tools, repeated, whose vectors are in the cache already."""
    started = time.process_time()
    index = Index(list(islice(cycle(entries), TIMED_TOOLS)), cache=cache)
    build = time.process_time() - started
    times = []
    for query in islice(cycle(queries), TIMED_QUERIES):
        started = time.thread_time()
        index.search(query, FOR_A_PROMPT)
        times.append(1000 * (time.thread_time() - started))
    return {
        "tools": TIMED_TOOLS,
        "build_cpu_s": round(build, 2),
        "median_cpu_ms": round(statistics.median(times), 2),
        "p95_cpu_ms": round(statistics.quantiles(times, n=20)[-1], 2),
    }


def main() -> None:
    parser = reporting.parser(__doc__)
    parser.add_argument("--no-triggers", action="store_true", help="names and descriptions alone, as in an import")
    options = parser.parse_args()
    try:
        tools, triggers = (json.loads((options.data / name).read_bytes()) for name in ("tools.json", "triggers.json"))
        lines = (options.data / "queries.jsonl").read_bytes().splitlines()
    except OSError as error:
        parser.error(f"{error.filename} cannot be read; --data names the ToolE folder")
    items = reporting.sample([json.loads(line) for line in lines if line.strip()], options)
    entries = [Entry(legal(name), text, [] if options.no_triggers else triggers[name]) for name, text in tools.items()]
    queries = [item["query"] for item in items]

    def hits(offers: list[list[str]]) -> list[bool]:
        return [legal(item["tool"]) in offer for item, offer in zip(items, offers, strict=True)]

    with tempfile.TemporaryDirectory() as folder:
        offers = asyncio.run(offered(Path(folder), entries, queries))
        cache = Path(folder) / ".toolcrib" / "search"
        embeddings = cache.is_dir()
        more: dict[str, object] = {"embeddings": embeddings, "speed": timings(cache, entries, queries)}
        if embeddings:
            more["meaning_alone"] = round(statistics.mean(hits(meaning_alone(cache, entries, queries))), 4)
    if (most := max(map(len, offers))) > FOR_A_PROMPT:
        sys.exit(f"The agent was offered {most} tools, so this is not recall at {FOR_A_PROMPT}.")
    reporting.report(options, hits(offers), hits(plain_bm25(entries, queries)), **more)


if __name__ == "__main__":
    main()
