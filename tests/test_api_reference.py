"""Each public call says what it takes and gives, and its example runs."""

import inspect

import pytest

import iree_insight as ii
from iree_insight import demo
from tests import small_demo
from tests.public_api import PUBLIC, sections_of

CALLS = {name: value for name, value in PUBLIC.items() if inspect.isroutine(value)}
EXAMPLES = {sections_of(value).get("Example"): name for name, value in CALLS.items()}
# These take minutes, and have tests of their own.
SLOW = ("ii.calibrat", "ii.tune(")


@pytest.mark.parametrize("name", CALLS)
def test_a_call_documents_its_arguments_and_result(name):
    sections, signature = sections_of(CALLS[name]), inspect.signature(CALLS[name])
    arguments = [one for one in signature.parameters if one != "self"]
    assert [one for one in arguments if f"{one}:" not in sections.get("Args", "")] == []
    assert "Returns" in sections or signature.return_annotation is None
    assert sections.get("Example")


@pytest.mark.parametrize(
    "example",
    [
        pytest.param(text, id=name)
        for text, name in EXAMPLES.items()
        if text and not any(call in text for call in SLOW)
    ],
)
def test_an_example_runs(example, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(demo, "source", small_demo.source)
    exec(example, {"ii": ii, "demo": demo})
