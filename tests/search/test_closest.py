import pytest

from toolcrib.search.similarity import closest

GROUPS = [
    ["Review this contract clause", "Is this contract binding?"],
    ["Write a SQL query for the monthly sales", "Write code"],
    ["Traduza este documento para o inglês", "Riassumi le riunioni della settimana"],
    ["Hello", "Thanks!"],
    [],
]


@pytest.mark.parametrize(
    ("query", "group"),
    [
        ("Please review the contracts", 0),
        ("I need the SQL queries behind our sales report", 1),
        ("pode traduzir os documentos para ingles?", 2),
        ("Riassumi la riunione di ieri", 2),
        ("hello there", 3),
        ("Is this the way to the shop?", None),
        ("Is this for the", None),
        ("Write a poem", None),
        ("Hello, where is my parcel from Lisbon?", None),
        ("", None),
    ],
)
def test_a_request_goes_to_the_group_that_it_is_really_like(query, group):
    assert closest(query, GROUPS) == group


def test_two_words_in_a_long_text_are_too_little():
    assert closest("review contract " + " ".join(f"word{number}" for number in range(100)), GROUPS) is None


def test_the_likest_group_wins_and_the_first_of_equals():
    assert closest("cancel my order", [["cancel an order or a booking"], ["cancel order 7"], ["cancel order"]]) == 1


def test_no_groups():
    assert closest("anything", []) is None
