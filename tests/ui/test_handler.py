import queue
import threading
from dataclasses import replace

import ipywidgets
import pytest

from iree_insight.errors import InsightError
from iree_insight.toolchain import process
from iree_insight.ui.core.export import render_html
from iree_insight.ui.core.view import Task
from iree_insight.ui.core.widget import Dashboard
from tests.ui.toy import toy


def test_an_edit_rebuilds_only_what_is_outdated_and_in_view():
    builds = []
    handler = toy(builds=builds)
    handler.document()
    builds.clear()

    patch = handler.handle({"edit": "size", "value": 3, "tab": "things", "id": "7"})
    assert builds == ["header"]
    assert (patch["ack"], patch["stale"]) == ("7", ["cube"])
    heading, _, tiles = patch["parts"]["header"]
    assert heading == "heading"
    assert tiles["tiles"][0]["value"] == "9"

    opened = handler.handle({"edit": "open", "tab": "cube"})
    assert builds == ["header", "cube"]
    assert opened["base"] == patch["revision"]
    fixed, cube = opened["parts"]["cube"]
    assert (fixed, cube["text"], opened["stale"]) == ("fixed", "27", [])


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        ({"edit": "size", "value": "big"}, "'big' is not a size"),
        ({"edit": "paint"}, "no edit named 'paint'"),
        ({"edit": "select", "value": {"layer": 3}}, "maps names to text"),
        ({"edit": "size"}, "a bug in iree-insight"),
    ],
)
def test_a_refused_edit_is_answered_and_changes_nothing(edit, message):
    handler = toy()
    before = handler.document()["parts"]
    assert message in handler.handle(edit)["error"]["message"]
    assert handler.document()["parts"] == before


def test_a_view_that_missed_a_patch_gets_the_whole_document():
    handler = toy()
    old = handler.document()["revision"]
    now = handler.handle({"edit": "size", "value": 2})["revision"]
    assert "document" not in handler.handle({"edit": "sync", "value": now})
    document = handler.handle({"edit": "sync", "value": old})["document"]
    assert document["parts"]["cube"][1]["text"] == "8"
    assert handler.handle({"edit": "open"})["base"] == document["revision"]


def test_a_source_with_no_room_in_the_document_comes_when_selected():
    handler = toy([(f"weight{n}", "net", 1) for n in range(5000)])
    assert "weight4999" not in handler.document()["excerpts"]["sources"]
    patch = handler.handle({"edit": "select", "value": {"source": "weight4999"}})
    assert "let weight4999" in patch["excerpts"]["lines"]


def test_a_late_task_never_replaces_a_newer_one():
    started, release, threads = threading.Event(), threading.Event(), []

    def slowly(state, edit):
        def run(cancelled):
            if edit["value"] == 5:
                threads.append(threading.current_thread())
                started.set()
                release.wait(30)
            return lambda state: replace(state, size=edit["value"])

        return Task(state, "size", "Resizing", run, dimmed=["tiles"])

    handler, patches = toy(edits={"slowly": slowly}), queue.Queue()
    handler.document()
    first = handler.handle({"edit": "slowly", "value": 5})
    assert first["tasks"] == [
        {"key": "size", "label": "Resizing", "activity": "", "dimmed": ["tiles"]}
    ]
    assert started.wait(30)
    handler.subscribe(patches.put)
    handler.handle({"edit": "slowly", "value": 6})
    assert patches.get(timeout=30)["tasks"]
    pushed = patches.get(timeout=30)
    assert (pushed["tasks"], pushed["parts"]["header"][2]["tiles"][0]["value"]) == ([], "36")
    release.set()
    threads[0].join(30)
    assert handler.state.size == 6
    assert patches.empty()


def test_a_failed_task_pushes_its_error_and_log():
    def fail(cancelled):
        raise InsightError("It does not compile.", log="the whole log")

    handler = toy(edits={"try": lambda state, edit: Task(state, "try", "Compiling", fail)})
    patches = queue.Queue()
    handler.subscribe(patches.put)
    handler.handle({"edit": "try"})
    patches.get(timeout=30)
    pushed = patches.get(timeout=30)
    assert pushed["error"] == {"message": "It does not compile.", "log": "the whole log"}
    assert pushed["tasks"] == []


def test_a_task_reports_its_activity_and_can_be_cancelled():
    ended = queue.Queue()

    def run(cancelled):
        process.report("flow")
        cancelled.wait(30)
        with pytest.raises(process.Cancelled):
            process.check_cancelled()
        ended.put(threading.current_thread())
        return lambda state: replace(state, size=9)

    def start(state, edit):
        return Task(replace(state, size=2), "try", "Compiling", run, abandon=lambda _: state)

    handler, patches = toy(edits={"try": start}), queue.Queue()
    handler.subscribe(patches.put)
    handler.handle({"edit": "try"})
    assert [patches.get(timeout=30)["tasks"][0]["activity"] for _ in range(2)] == ["", "flow"]
    assert handler.handle({"edit": "cancel", "name": "try"})["tasks"] == []
    ended.get(timeout=30).join(30)
    assert handler.state.size == 1


def test_queued_tasks_take_turns_and_a_stopped_one_keeps_its_result():
    running = threading.Event()

    def start(state, edit):
        def run(stopped):
            running.set()
            assert edit["value"] == 3 or stopped.wait(30)
            return lambda now: replace(now, size=10 * now.size + edit["value"])

        return Task(state, str(edit["value"]), "Timing", run, queued=True, keeps_result=True)

    handler = toy(edits={"time": start})
    handler.handle({"edit": "time", "value": 2})
    assert running.wait(30)
    tasks = handler.handle({"edit": "time", "value": 3})["tasks"]
    assert [one["activity"] for one in tasks] == ["", "waiting its turn"]
    handler.handle({"edit": "cancel", "name": "2"})
    handler.wait()
    assert handler.state.size == 123


def test_each_trait_of_a_view_can_be_linked():
    first, second, slider = Dashboard(toy()), Dashboard(toy()), ipywidgets.IntSlider()
    ipywidgets.link((first, "size"), (second, "size"))
    ipywidgets.link((first, "size"), (slider, "value"))
    slider.value = 4
    assert second._handler.state.size == 4
    second._handler.handle({"edit": "size", "value": "7"})
    assert (first._handler.state.size, slider.value) == (7, 7)
    assert not first.has_trait("shapes")


def test_an_observer_may_set_another_trait():
    widget = Dashboard(toy())
    widget.observe(lambda change: setattr(widget, "selection", {"size": str(change.new)}), "size")
    widget.size = 3
    assert widget._handler.state.selection == widget.selection == {"size": "3"}


def test_the_selection_trait_follows_the_handler_and_drives_it():
    handler = toy()
    widget, seen = Dashboard(handler), []
    widget.observe(lambda change: seen.append(change.new), "selection")
    handler.handle({"edit": "select", "value": {"layer": "net"}})
    widget.selection = {"thing": "a"}
    assert seen == [{"layer": "net"}, {"thing": "a"}]
    with pytest.raises(InsightError, match="maps names to text"):
        widget.selection = {"thing": 1}
    assert widget.selection == handler.state.selection == {"thing": "a"}
    widget.close()


def test_a_file_name_that_is_not_utf8_still_shows():
    assert '"caf?.onnx"' in render_html(toy(title="caf\udce9.onnx"))
