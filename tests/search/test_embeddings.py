import os
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from importlib.util import find_spec
from pathlib import Path

import pytest

from tests.needs import free_port, missing
from tests.search.catalogues import ENGLISH, ITALIAN, PORTUGUESE, entries, requests
from toolcrib.core.errors import Unavailable
from toolcrib.search import Entry, Index

TOOLS = entries(ENGLISH)
RAIN, WEATHER = "Will it rain tomorrow?", 4


@pytest.fixture(autouse=True)
def _model(monkeypatch):
    monkeypatch.delenv("TOOLCRIB_EMBEDDINGS", raising=False)
    if not find_spec("onnxruntime"):
        missing("the extra search")
    try:
        Index(TOOLS[:1], embeddings=True)
    except Unavailable as error:
        missing(f"the embedding model ({error})")


def stored(cache, statement="SELECT key, vector FROM vectors"):
    with closing(sqlite3.connect(cache / "vectors.db")) as database, database:
        return dict(database.execute(statement))


def test_a_tool_is_found_by_meaning_with_no_word_in_common():
    assert Index(TOOLS, embeddings=False).search(RAIN, 3) == []
    assert Index(TOOLS).search(RAIN, 1) == [WEATHER]


@pytest.mark.parametrize("query", ["", "what is the", "Explain photosynthesis in ferns"])
def test_unrelated_tools_are_left_out(query):
    assert Index(TOOLS).search(query, 10) == []


@pytest.mark.parametrize("catalogue", [PORTUGUESE, ITALIAN], ids=["pt", "it"])
def test_the_english_model_does_not_displace_matches_in_other_languages(catalogue):
    tools = entries(catalogue + ENGLISH)
    by_words, fused = Index(tools, embeddings=False), Index(tools)
    for request in requests(catalogue):
        expected = by_words.search(request, 10)
        assert fused.search(request, 10)[: len(expected)] == expected, request


def test_english_is_told_by_its_stop_words_however_rare_the_others():
    from toolcrib.search.embeddings import load

    assert load("").understands("How do I declutter my inbox?")
    assert not load("").understands("Qual a data do ticket no portal?")
    assert not load("").understands("Metti i file in una mail")


def test_a_wordy_request_is_found_by_meaning():
    request = "I would just like it if you could, as soon as you can and only if you would, " * 3 + RAIN
    assert Index(TOOLS).search(request, 1) == [WEATHER]


def test_the_cache_stays_out_of_git(tmp_path):
    Index(TOOLS[:1], cache=tmp_path)
    assert (tmp_path / ".gitignore").read_text() == "*\n"


def test_long_and_broken_text_is_embedded(tmp_path):
    tools = Index([*TOOLS, Entry("odd", "\ud800 " + "x " * 9000, [""])], cache=tmp_path)
    assert WEATHER in tools.search("\ud800" + "The sky is grey. " * 9000 + RAIN, 3)


def test_only_new_texts_are_embedded(tmp_path):
    Index(TOOLS, cache=tmp_path)
    stored(tmp_path, "UPDATE vectors SET vector = zeroblob(length(vector))")
    tools = Index([*TOOLS, Entry("umbrella", "Says when storms are coming.")], cache=tmp_path)
    assert tools.search(RAIN, 5) == [len(TOOLS)]
    assert len(stored(tmp_path)) == len(TOOLS) + 1


def test_a_damaged_cache_is_made_again(tmp_path):
    (tmp_path / "vectors.db").write_bytes(b"not a database" * 100)
    for _ in range(2):
        assert Index(TOOLS, cache=tmp_path).search(RAIN, 1) == [WEATHER]
    assert len(stored(tmp_path)) == len(TOOLS)


def test_a_cache_that_cannot_be_written_costs_only_time(tmp_path):
    (tmp_path / "file").touch()
    assert Index(TOOLS, cache=tmp_path / "file" / "search").search(RAIN, 1) == [WEATHER]


def test_threads_build_and_search_over_one_cache(tmp_path):
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda _: Index(TOOLS, cache=tmp_path).search(RAIN, 1), range(8))) == [[WEATHER]] * 8


def test_the_variable_turns_the_model_off(monkeypatch):
    monkeypatch.setenv("TOOLCRIB_EMBEDDINGS", " OFF ")
    assert Index(TOOLS).search(RAIN, 1) == []


def test_the_variable_names_a_folder(monkeypatch):
    from huggingface_hub import try_to_load_from_cache

    from toolcrib.search.embeddings import DEFAULT_MODEL

    monkeypatch.setenv("TOOLCRIB_EMBEDDINGS", str(Path(try_to_load_from_cache(DEFAULT_MODEL, "tokenizer.json")).parent))
    assert Index(TOOLS).search(RAIN, 1) == [WEATHER]


def test_a_folder_with_no_model_leaves_words_and_a_log_line(monkeypatch, tmp_path, caplog):
    monkeypatch.setenv("TOOLCRIB_EMBEDDINGS", str(tmp_path))
    assert Index(TOOLS).search("forecast", 5) == [WEATHER]
    assert f"{tmp_path} cannot be loaded: it needs tokenizer.json" in caplog.text
    with pytest.raises(Unavailable, match="cannot be loaded"):
        Index(TOOLS, embeddings=True)


def test_a_hub_out_of_reach_leaves_words_unless_the_model_is_downloaded(tmp_path):
    code = "from toolcrib.search import *; print(Index([Entry('weather', '')]).search('rain', 1))"

    def search(**variables):
        env = os.environ | {"HF_ENDPOINT": f"http://127.0.0.1:{free_port()}", "no_proxy": "127.0.0.1"} | variables
        return subprocess.run([sys.executable, "-c", code], env=env, capture_output=True, text=True, check=True)

    fresh = search(HF_HUB_CACHE=str(tmp_path))
    assert fresh.stdout == "[]\n"
    assert "searched by their words alone" in fresh.stderr
    assert search().stdout == "[0]\n"
