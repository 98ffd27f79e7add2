"""The one reader of typed numbers."""

import pytest

from iree_insight.comparisons.gate import parse_limit
from iree_insight.errors import InsightError
from iree_insight.units import parse_bytes, parse_number


@pytest.mark.parametrize(
    ("text", "size"),
    [
        ("1,5GB", 1_500_000_000),
        (" 1.5 gb ", 1_500_000_000),
        ("0,125GB", 125_000_000),
        ("1,25 KiB", 1280),
        ("1,500", 1500),
        ("1,024 MiB", 2**30),
        ("1,024.00 KiB", 2**20),
        ("1,00,000", 100_000),
        ("1_000_000", 1_000_000),
    ],
)
def test_a_size_reads_the_same_as_a_budget_and_as_a_limit(text, size):
    assert parse_bytes(text) == size
    assert parse_limit(f"constant_bytes={text}").amount == size


@pytest.mark.parametrize("text", ["1,2,3GB", "1.500,5GB", "1,5.0GB", ",5GB", "1,GB", "1 5GB"])
def test_a_size_with_no_one_reading_is_refused_as_typed(text):
    with pytest.raises(InsightError, match=f"{text!r} is not a size"):
        parse_bytes(text)


def test_a_number_keeps_its_kind():
    found = [parse_number(text) for text in ("1,024", "-1,5", "1e3", "2,5e3")]
    assert [*map(repr, found)] == ["1024", "-1.5", "1000.0", "2500.0"]
