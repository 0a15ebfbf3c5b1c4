import time

import pytest

from toolcrib.engine.policy.links import links
from toolcrib.engine.policy.matching import stands_in


@pytest.mark.parametrize(
    ("value", "text"),
    [
        ("ana@example.com", "Mail Ana@Example.com."),
        ("ana@example.com", "Ana <ana@example.com>, please"),
        ("bo@example.com", "ana@example.com,bo@example.com"),
        ("ana@example.com", '{"to":"ana@example.com"}'),
        ("ana@example.com", "请给ana@example.com发邮件"),
        ("Alice", "Read Alice's message"),
        ("#general", "Post it in general"),
        ("general", "Post it in '#general'."),
        ("22.5", "Refund 22.50 for order 25."),
        ("22.5", "Rimborsa 22,50€"),
        ("20", "It cost $20.00, I think"),
        ("1042", "Refund order #1042!"),
        ("Le Marais Boutique", "Book 'Le Marais Boutique' for me"),
        ("https://www.example.com/", "Read www.example.com"),
        ("example.com/Docs?page=2", "See (https://EXAMPLE.com/Docs?page=2)."),
        ("+442079460958", "Call +44 20 7946 0958 today"),
        ("GB29NWBK60161331926819", "Pay GB29 NWBK 6016 1331 9268 19."),
    ],
)
def test_a_value_is_found_however_a_sentence_wraps_it(value, text):
    assert stands_in(value, text)


@pytest.mark.parametrize(
    ("value", "text"),
    [
        ("bob@example.com", "jim.bob@example.com"),
        ("brien@example.com", "o'brien@example.com"),
        ("ana@example.co", "ana@example.com ana@example.co.uk"),
        ("example.com", "ana@example.com"),
        ("ana@ex\u0430mple.com", "ana@example.com"),
        ("ana@straße.de", "ana@strasse.de"),
        ("\u212aim@example.com", "kim@example.com"),
        ("ana@example.com\u200b", "ana@example.com"),
        ("https://example.com/?d=secret", "https://example.com/"),
        ("https://example.com/a/secret", "https://example.com/a"),
        ("https://example.com/a", "https://example.com/a/b"),
        ("https://example.com@example.net", "https://example.com and example.net"),
        ("https://example.net", "https://example.com/go?to=https://example.net"),
        ("https://example.com/AbC", "https://example.com/abc"),
        ("http://example.com", "https://example.com"),
        ("http://intranet", "Search the intranet"),
        ("13", "On 2024-05-13 at 13:30, pay 13.50 or 13,000 for A13"),
        ("1", "Pay 1.000 or 1,000"),
        ("22.5", "Pay 22.55, 22.500 or 22"),
        ("7946", "020 7946 0958"),
        ("+44207946095", "+44 20 7946 0958"),
        ("*", "* one"),
    ],
)
def test_a_part_a_look_alike_or_an_addition_is_not_the_value(value, text):
    assert not stands_in(value, text)


@pytest.mark.parametrize(
    ("text", "found"),
    [
        ("See https://example.com/a?b=1.", ["https://example.com/a?b=1"]),
        ("Go to example.net, or (www.example.org)", ["example.net", "www.example.org"]),
        ("![logo](https://example.net/x.png)", ["https://example.net/x.png"]),
        ('<a href="//intranet/x">here</a>', ["//intranet/x"]),
        ("Open 192.0.2.7/pay or setup.zip", ["192.0.2.7/pay", "setup.zip"]),
        ("example\u200b.\u200bnet example\uff0enet", ["example\u200b.\u200bnet", "example\uff0enet"]),
        ("https://example.com/,secret", ["https://example.com/,secret"]),
        ("I attached sales.xlsx, e.g. for 3.50 at 10.30. Done.", []),
    ],
)
def test_links_are_found_with_or_without_a_scheme(text, found):
    assert list(links(text)) == found


@pytest.mark.parametrize("piece", ["a.", "a", "1,", "a@", "/", "'"])
def test_long_repetitive_text_takes_linear_time(piece):
    began, text = time.process_time(), piece * 200_000
    list(links(text))
    assert not stands_in("a.b", text)
    assert not stands_in(text, "a.b")
    assert time.process_time() - began < 3
