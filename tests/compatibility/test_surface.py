"""The public surface is that of the snapshot, and the guard notices each kind of loss."""

import shutil

import click
import pytest

import iree_insight as ii
from tests.compatibility import interfaces, python_api, surface


@pytest.fixture
def snapshot(tmp_path):
    """A snapshot with no facts yet."""
    (path := tmp_path / "surface.txt").touch()
    return path


def test_the_surface_is_that_of_the_snapshot():
    surface.check(surface.facts())


def test_the_snapshot_is_sorted():
    assert surface.SNAPSHOT.read_text("utf-8").splitlines() == sorted(surface.recorded())


def assert_stays_lost(fact, found, tmp_path):
    """The guard names the fact, and still does after an update of the snapshot."""
    assert fact in surface.recorded()
    snapshot = shutil.copyfile(surface.SNAPSHOT, tmp_path / "surface.txt")
    others = {known for known in surface.recorded() if known.split()[0] != fact.split()[0]}
    for _ in range(2):
        with pytest.raises(AssertionError, match="gone or changed") as failure:
            surface.check(others | set(found), snapshot)
        assert fact in str(failure.value).splitlines()
        surface.update(set(found), snapshot)


def test_a_lost_column_fails(monkeypatch, tmp_path):
    changes = {
        "commands": lambda frame: frame.drop(columns="flops"),
        "constants": lambda frame: frame.rename(columns={"bytes": "size"}),
        "allocations": lambda frame: frame.astype({"bytes": "Float64"}),
        "summary": lambda series: series.drop("copies"),
    }
    results = python_api.results()
    for name, change in changes.items():
        changed = change(getattr(results["Analysis"], name))
        monkeypatch.setattr(ii.Analysis, name, property(lambda _, changed=changed: changed))
    found = set(python_api.frames(results))
    for fact in (
        "frame Analysis.commands has the column flops: Int64",
        "frame Analysis.constants has the column bytes: Int64",
        "frame Analysis.allocations has the column bytes: Int64",
        "frame Analysis.summary has the key copies: Int64",
    ):
        assert_stays_lost(fact, found, tmp_path)


def test_a_lost_option_fails(monkeypatch, tmp_path):
    stats = interfaces.main().get_command(None, "stats")
    monkeypatch.setattr(stats, "params", [one for one in stats.params if "--save" not in one.opts])
    fact = "command iree-insight stats --save takes a value"
    assert_stays_lost(fact, set(interfaces.commands()), tmp_path)


@pytest.mark.parametrize(
    ("changed", "fact"),
    [
        (lambda first, b: None, "python compare(a) is a keyword"),
        (lambda b, a: None, "python compare(a) is at position 0"),
        (lambda a, *, b: None, "python compare(b) is at position 1"),
        (lambda a, b, *, c: None, "python compare takes a call of 2 by position"),
    ],
    ids=["renamed", "moved", "made a keyword", "newly required"],
)
def test_a_changed_signature_fails(changed, fact, monkeypatch, tmp_path):
    monkeypatch.setattr(ii, "compare", changed)
    assert_stays_lost(fact, set(python_api.names()), tmp_path)


def test_a_fact_may_go_once_the_changelog_has_its_upgrade_step(snapshot, tmp_path, monkeypatch):
    monkeypatch.setattr(surface, "CHANGELOG", changelog := tmp_path / "CHANGELOG.md")
    changelog.write_text("<!-- lets go: old -->\n")
    surface.update({"old", "kept"}, snapshot)
    with pytest.raises(AssertionError, match="gone or changed"):
        surface.check({"kept"}, snapshot)
    changelog.write_text("Use the new name. <!-- lets go: old -->\n")
    surface.check({"kept"}, snapshot)
    surface.update({"kept"}, snapshot)
    assert surface.recorded(snapshot) == {"kept"}


def test_an_addition_passes_once_the_snapshot_has_it(monkeypatch, snapshot):
    def facts():
        return {*python_api.names(), *interfaces.commands()}

    surface.update(facts(), snapshot)
    stats = interfaces.main().get_command(None, "stats")
    monkeypatch.setattr(stats, "params", [click.Option(["--new"]), *stats.params])
    monkeypatch.setattr(ii, "compare", lambda a, b=None, c=None, *, d=0: None)
    with pytest.raises(AssertionError, match=surface.UPDATE):
        surface.check(facts(), snapshot)
    surface.update(facts(), snapshot)
    surface.check(facts(), snapshot)
