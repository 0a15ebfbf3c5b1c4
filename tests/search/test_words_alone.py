import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.search.catalogues import ENGLISH, ITALIAN, PORTUGUESE, entries, requests
from toolcrib.search import Entry, Index


def index(*tools):
    return Index([Entry(*tool) for tool in tools], embeddings=False)


@pytest.mark.parametrize("catalogue", [ENGLISH, PORTUGUESE, ITALIAN], ids=["en", "pt", "it"])
def test_each_request_finds_its_tool_first_whatever_its_inflection_case_or_accents(catalogue):
    tools = Index(entries(catalogue), embeddings=False)
    assert [tools.search(request, 1) for request in requests(catalogue)] == [[at] for at in range(len(catalogue))]


@pytest.mark.parametrize("query", ["crm", "fetch", "http", "response", "headers", "FetchHTTPResponse"])
def test_names_are_split_on_dots_underscores_and_camel_case(query):
    assert index(("other", ""), ("crm.fetchHTTPResponse_header", "")).search(query, 5) == [1]


@pytest.mark.parametrize("forms", ["e-mail emails", "Wi-Fi wifi", "pão pães", "som sons", "item itens"])
def test_two_forms_of_a_word_find_each_other(forms):
    one, other = forms.split()
    assert index(("tool", one)).search(other, 1) == index(("tool", other)).search(one, 1) == [0]


def test_triggers_bring_a_tool_up():
    tools = index(("ship", "Ships an order."), ("refund", "Refunds an order.", ["Give the money back"]))
    assert tools.search("I want my money", 5) == [1]


def test_a_rare_word_outweighs_a_common_one_and_ties_keep_their_order():
    tools = index(("a1", "list users"), ("a2", "list teams"), ("a3", "archive boards"), ("a4", "list files"))
    assert tools.search("list archive", 3) == [2, 0, 1]


@pytest.mark.parametrize("query", ["", " \n", "?!", "what is the", "o que é isso para", "che cosa è questo", "zebra"])
def test_a_query_with_no_evidence_finds_nothing(query):
    assert Index(entries(ENGLISH + PORTUGUESE + ITALIAN), embeddings=False).search(query, 10) == []


def test_an_abbreviation_is_not_a_stop_word():
    tools = index(("desk", "Calls IT."), ("door", "Opens it."))
    assert tools.search("ask IT", 5) == [0]
    assert tools.search("ask it", 5) == []


def test_a_trigger_of_stop_words_is_found_as_a_whole():
    tools = index(("users.me", "The current user.", ["Who am I?"]))
    assert tools.search("who am i", 5) == [0]
    assert tools.search("who is he", 5) == []


def test_only_the_ends_of_a_long_query_are_read():
    tools = index(("translate", ""), ("weather", ""), ("summarise", ""))
    filler = " lorem" * 500_000
    assert sorted(tools.search(f"Translate{filler} weather{filler} summarise", 5)) == [0, 2]


def test_no_entries_and_empty_entries_find_nothing():
    assert Index([]).search("order", 5) == index(("", "")).search("order", 5) == []


def test_threads_get_the_same_results():
    catalogue = ENGLISH + PORTUGUESE + ITALIAN
    tools = Index(entries(catalogue), embeddings=False)
    queries = [f"{request} novel{number}" for number in range(10) for request in requests(catalogue)]
    with ThreadPoolExecutor(8) as pool:
        together = list(pool.map(lambda query: tools.search(query, 5), queries))
    assert together == [tools.search(query, 5) for query in queries]


@settings(derandomize=True, max_examples=100, deadline=None)
@given(st.lists(st.text(st.characters()), max_size=6), st.integers(0, 4))
def test_any_text_gives_distinct_positions_within_the_limit(texts, limit):
    found = index(*((text, text, [text]) for text in texts)).search(" ".join(texts) + "\ud800", limit)
    assert len(set(found)) == len(found) <= limit
    assert set(found) <= set(range(len(texts)))


def test_importing_loads_nothing_heavy():
    code = "import sys, toolcrib.search; print({'numpy', 'onnxruntime', 'tokenizers', 'Stemmer'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
