"""`iree-insight serve`, spoken to as the extension speaks to it."""

import json
import os
import re
import subprocess
import sys
from itertools import count

import psutil
import pytest

import iree_insight as ii
from iree_insight.device.description import with_default
from iree_insight.program.schema import Origin
from iree_insight.toolchain.programs import iree_program
from iree_insight.ui.core import bundle
from iree_insight.ui.vscode.server import PROTOCOL
from tests.inputs import CASES
from tests.vscode import sources
from tests.vscode.sources import AT_128, AT_256, BANDWIDTH, DOUBLE, PRODUCT, TARGET, board
from tests.vscode.workbench import EXTENSION, eventually

DIM = "arg0_dim0"


class Client:
    def __init__(self, folder):
        command = [sys.executable, "-P", "-m", "iree_insight", "serve"]
        pipe = subprocess.PIPE
        self.process = subprocess.Popen(command, cwd=folder, stdin=pipe, stdout=pipe)
        self.hello = self.read()["hello"]
        self.ids = count(1)
        self.documents = {}

    def read(self):
        return json.loads(self.process.stdout.readline())

    def write(self, line):
        self.process.stdin.write(f"{line}\n".encode())
        self.process.stdin.flush()

    def send(self, method, **fields):
        id = next(self.ids)
        self.write(json.dumps({"id": id, "method": method, **fields}, default=str))
        return id

    def reply(self, id, keys=("result", "error")):
        while True:
            line = self.read()
            if "document" in line.get("patch", ()):
                self.documents[line["view"]] = line["patch"]["document"]
            if line.get("id") == id and any(key in line for key in keys):
                return line

    def ask(self, method, **fields):
        reply = self.reply(self.send(method, **fields))
        assert "error" not in reply, reply
        return reply["result"]

    def refusal(self, method, **fields):
        return self.reply(self.send(method, **fields))["error"]

    def edit(self, view, edit, value, **rest):
        self.ask("edit", view=view, edit={"edit": edit, "value": value, **rest})

    def devices(self, view):
        """The text that the editor's Save JSON sends."""
        self.edit(view, "sync", None)
        [editor] = [b for b in self.documents[view]["parts"]["device"] if b["kind"] == "editor"]
        return editor["files"][0][2]

    def figure(self, view, part, label):
        self.edit(view, "sync", None)
        blocks = self.documents[view]["parts"][part]
        return next(t["value"] for b in blocks for t in b.get("tiles", ()) if t["label"] == label)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("work $(space)")


@pytest.fixture(scope="module")
def server(folder):
    client = Client(folder)
    with client.process:
        yield client
    assert client.process.returncode == 0


def written(path, text):
    path.write_text(text, encoding="utf-8")
    return path


def test_it_greets_with_the_views_and_the_extension_s_protocol(server):
    assert server.hello["bundle"] == {"script": bundle.script()}
    assert f"PROTOCOL = {PROTOCOL};" in (EXTENSION / "src/protocol.ts").read_text("utf-8")
    manifest = json.loads((EXTENSION / "package.json").read_text("utf-8"))
    assert (server.hello["protocol"], server.hello["version"]) == (PROTOCOL, manifest["version"])


@pytest.mark.parametrize(
    ("protocol", "older"), [(1, "Python package"), (PROTOCOL + 1, "extension")]
)
def test_an_extension_and_a_package_that_do_not_match_say_so(protocol, older, tmp_path):
    hello = json.dumps({"hello": {"protocol": protocol, "version": "9.9"}})
    python = written(tmp_path / "python", f"#!/bin/sh\necho '{hello}'\ncat\n")
    python.chmod(0o755)
    script = """
    const [, program, outfile] = process.argv;
    const entryPoints = ["src/child.ts"];
    require("esbuild").buildSync({ entryPoints, outfile, bundle: true, platform: "node" });
    const child = new (require(outfile).Child)({ program, origin: "a test's" }, ".", { log() {} });
    child.hello.catch((e) => console.log(e.message, e.advice)).finally(() => child.stop());
    """
    command = ["node", "-e", script, python, tmp_path / "child.cjs"]
    said = subprocess.run(command, cwd=EXTENSION, capture_output=True, text=True, check=True).stdout
    assert "cannot work with iree-insight 9.9" in said
    assert f"Update the {older}." in said


def test_choices_outlive_a_save_a_failed_save_and_the_view(server, folder):
    source, device = written(folder / "a.mlir", DOUBLE), written(folder / "b.json", board(2))
    request = {"files": [source], "settings": {"device": "b.json", "pin": {"for_onnx_only": 1}}}

    def predicted(view):
        return server.figure(view, "device", "Predicted time")

    server.ask("open", view=1, **request)
    server.edit(1, "dim", 1000, name=DIM)
    assert predicted(1) == "1 ms"  # 2 MB at 2 GB/s
    server.edit(1, "set_property", 1, name=f"0:{BANDWIDTH}")
    assert predicted(1) == "2 ms"

    written(source, sources.BROKEN)
    [problem] = server.refusal("open", view=1, **request)["problems"]
    assert (problem["file"], problem["line"], problem["severity"]) == (str(source), 2, "error")
    assert predicted(1) == "2 ms"

    written(source, DOUBLE.replace("250", "500"))
    server.ask("open", view=1, **request)
    assert predicted(1) == "4 ms"

    # As after a restart.
    choices = server.ask("inspect", view=1)["choices"]
    server.ask("close", view=1)
    assert server.refusal("inspect", view=1)["message"] == "This dashboard is not open."
    server.ask("open", view=2, choices=choices, **request)
    assert predicted(2) == "4 ms"

    # A new device file wins over the edits of the old one, and the shapes stay.
    written(device, board(8))
    server.ask("open", view=2, **request)
    assert predicted(2) == "500 µs"

    server.ask("export", view=2, files=[folder / "report.html"])
    assert "500 µs" in (folder / "report.html").read_text("utf-8")
    assert "Cannot write" in server.refusal("export", view=2, files=[source / "r"])["message"]


def test_the_dims_setting_binds_both_sides_of_a_comparison(server, folder):
    files = [written(folder / f"{n}.mlir", DOUBLE.replace("250", str(n))) for n in (250, 500)]
    server.ask("open", view=7, files=files, settings={"dims": {DIM: 2048, "of_another": 1}})
    assert server.figure(7, "header", "Memory needed") == "+3.91 MiB"  # 2 × 2,048 × 1,000 B


def test_a_finding_is_a_problem_at_its_line(server, folder):
    source = written(folder / "waits.mlir", sources.WAITS)
    server.ask("open", view=3, files=[source], shown=False)
    assert 3 not in server.documents
    problems = {one["rule"]: one for one in server.ask("inspect", view=3)["problems"]}
    assert [*problems] == ii.analyze(source).findings["rule"].tolist()
    wait = problems["mid_call_syncs"]
    assert (wait["file"], wait["line"]) == (str(source), 5)


def test_lenses_follow_the_width_and_go_to_the_header_that_has_the_line(server, folder):
    (folder / "include").mkdir()
    header = written(folder / "include/product.h", PRODUCT)
    source = written(folder / "main.c", '#include "product.h"\n')
    request = {"files": [source], "settings": {"target": TARGET, "matrixFlags": ["-Iinclude"]}}

    def lenses():
        found = server.ask("inspect", view=4)["lenses"]
        return [(one["file"], one["line"], one["title"]) for one in found]

    for _ in ("compiled", "from the cache"):
        assert str(header) in server.ask("open", view=4, shown=False, **request)["reads"]
    assert lenses() == [(str(header), 3, AT_128)]
    server.edit(4, "vector_width", 256)
    assert lenses() == [(str(header), 3, AT_256)]
    written(header, "\n" + PRODUCT)
    server.ask("open", view=4, shown=False, **request)
    assert lenses() == [(str(header), 4, AT_256)]

    # These two choices run the pass again, in the background. A fused multiply-add is one op.
    server.edit(4, "contract", "on")
    server.edit(4, "layout", "row-major")
    server.ask("open", view=4, shown=False, **request)
    eventually(lambda: "4 stores, 8 loads, 16 compute ops" in lenses()[0][2])
    [state] = server.ask("inspect", view=4)["choices"]
    assert {"edit": "layout", "value": "row-major"} in state["choices"]


def test_matrix_code_keeps_all_the_devices_of_its_file(server, folder):
    cpus = [ii.DeviceDesc(id, "CPU", MAX_VECTOR_WIDTH=128 << id) for id in range(3)]
    ii.SystemDesc(cpus).write(folder / "three.json")
    settings = {"device": "three.json", "deviceId": 1, "target": TARGET}
    server.ask("open", view=10, files=[written(folder / "p.c", PRODUCT)], settings=settings)
    assert server.figure(10, "header", "Loads") == "8"
    [editor] = [one for one in server.documents[10]["parts"]["device"] if one["kind"] == "editor"]
    saved = ii.SystemDesc.from_json(editor["files"][0][2])
    assert (editor["chosen"], saved[0], saved[2]) == (1, cpus[0], cpus[2])


def test_mistakes_in_a_device_file_are_found_while_it_is_half_typed(server):
    text = """[{"ID": 0, "Typ": "CPU", "Description": "😀 {\\"ID\\": 0", "NUM_CORE": 4, "OWN": 1},
    {"ID": 1, "TYPE": "GPU"}, {"ID": "0", "num_cores": """
    units = text.encode("utf-16-le")
    assert [
        (units[2 * one["start"] : 2 * one["end"]].decode("utf-16-le"), one["fix"])
        for one in server.ask("check_devices", text=text)["mistakes"]
    ] == [
        ('"Typ"', '"Type"'),
        ('"NUM_CORE"', '"NUM_CORES"'),
        ('"num_cores"', '"NUM_CORES"'),
        ('"0"', "2"),
    ]


@pytest.mark.parametrize(
    ("first", "own"),
    [('"/src/m.py":39:8', "#twist"), ("#twist", "#twist"), ("unknown", "unknown")],
)
def test_an_error_in_mlir_with_locations_is_at_the_line_of_its_op(server, folder, first, own):
    text = sources.LOCATED.replace("FIRST", first).replace("OWN", own)
    source = written(folder / "located.mlir", text)
    [problem] = server.refusal("open", view=30, files=[source])["problems"]
    assert (problem["file"], problem["line"]) == (str(source), 5)
    assert ("/src/m.py:40:8" in problem["message"]) == (own == "#twist")


def test_an_op_that_does_not_verify_is_found_whatever_its_location(server, folder):
    text = re.sub(r"(f32>)$", r"\1 loc(unknown)", DOUBLE, flags=re.MULTILINE)
    source = written(folder / "wrong.mlir", text.replace("-> tensor<?x250", "-> tensor<?x251"))
    [problem] = server.refusal("open", view=30, files=[source])["problems"]
    assert (problem["file"], problem["line"]) == (str(source), 3)


def test_a_finding_and_a_row_in_mlir_with_locations_lead_to_the_line_of_their_op(server, folder):
    lines = sources.WAITS.splitlines()
    lines[4] += ' loc("read"("/src/m.py":70:1))'
    source = written(folder / "exported.mlir", "\n".join(lines))
    server.ask("open", view=31, files=[source], shown=False)
    problems = {one["rule"]: one for one in server.ask("inspect", view=31)["problems"]}
    assert (problems["mid_call_syncs"]["file"], problems["mid_call_syncs"]["line"]) == (
        str(source),
        5,
    )
    origin = Origin(("read",), file="/src/m.py", line=70)
    found = server.ask("locate", view=31, choice={"origin_id": origin.id})
    assert found == {"file": str(source), "line": 5}


def test_a_saved_description_has_the_user_s_edits_and_none_of_the_settings(server, folder):
    device = ii.DeviceDesc(0, "CPU", "mine", NUM_CORES=2)
    path = device.write(folder / "mine.json")
    settings = {"device": "mine.json", "target": TARGET, "vectorWidth": 256}
    server.ask("open", view=32, files=[written(folder / "p.c", PRODUCT)], settings=settings)

    def saved():
        plan = server.ask("save_devices", view=32, files=[path], text=server.devices(32))
        assert plan["others"] == []
        return [*ii.SystemDesc.from_json(plan["text"])]

    assert saved() == [device]
    server.edit(32, "vector_width", 512)
    assert saved() == [device.replace(MAX_VECTOR_WIDTH=512)]


def test_a_new_default_device_is_for_new_dashboards_only(server, folder):
    cpus = [ii.DeviceDesc(id, "CPU", MAX_VECTOR_WIDTH=128 << id) for id in range(2)]
    path = ii.SystemDesc(cpus).write(folder / "pair.json")
    request = {"files": [written(folder / "p.c", PRODUCT)]}
    request["settings"] = {"device": "pair.json", "target": TARGET}
    held = server.ask("open", view=33, **request)["held"]
    server.edit(33, "vector_width", 64)

    with_default([cpus[0], cpus[1].replace(NUM_CORES=3)], 1).write(path)
    server.ask("open", view=33, **request)
    assert server.figure(33, "header", "Loads") == "32"  # Its own device is unchanged.
    assert ii.SystemDesc.from_json(server.devices(33))[1]["NUM_CORES"] == 3
    server.ask("open", view=34, held=held, **request)  # As after a restart.
    assert server.figure(34, "header", "Loads") == "16"
    server.ask("open", view=35, **request)
    assert server.figure(35, "header", "Loads") == "8"


@pytest.mark.parametrize(
    ("old", "new", "line", "cause"),
    [
        ('"CPU",', '"CPU"', 5, "Not valid JSON"),
        ('"CPU"', '"CUP"', 4, "CUP"),
        ('"ID"', '"Id"', 3, "Write 'ID' in place of 'Id'"),
        ("256", "-256", 5, "MAX_VECTOR_WIDTH"),
        ("WIDTH", "WIDHT", 5, "Did you mean MAX_VECTOR_WIDTH?"),
        ("}\n]", '},\n{"ID": 0, "Type": "GPU"}]', 7, "duplicate ID"),
    ],
)
def test_a_typo_in_the_device_file_is_an_error_there_and_the_last_good_device_stays(
    server, folder, old, new, line, cause
):
    path = ii.DeviceDesc(0, "CPU", MAX_VECTOR_WIDTH=256).write(folder / "typo.json")
    request = {"files": [written(folder / "p.c", PRODUCT)], "view": 36}
    request["settings"] = {"device": "typo.json", "target": TARGET}
    assert server.ask("open", **request)["device_problem"] is None
    written(path, path.read_text().replace(old, new))
    problem = server.ask("open", **request)["device_problem"]
    assert (problem["file"], problem["line"], problem["severity"]) == (str(path), line, "error")
    assert cause in problem["message"]
    assert server.figure(36, "header", "Loads") == "8"


def test_a_command_that_cannot_run_is_told_why(server, folder):
    server.ask("open", view=37, files=[written(folder / "a.mlir", DOUBLE)], shown=False)
    card = server.ask("cards", view=37)["cards"]["tune"]
    assert (card["controls"], card["text"]) == ([], f"Set {DIM} first.")
    server.ask("open", view=38, files=[written(folder / "p.c", PRODUCT)], shown=False)
    assert "not matrix code" in server.refusal("cards", view=38)["message"]


def test_ir_with_no_debug_info_opens_but_has_no_line_for_a_lens(server):
    server.ask("open", view=8, files=[CASES / "matrix/shared_no_debug_info.ll"], shown=False)
    assert int(server.figure(8, "header", "Expressions")) > 0
    assert server.ask("inspect", view=8)["lenses"] == []


def test_matrix_findings_and_each_of_clang_s_errors_are_problems(server, folder):
    chain = CASES / "matrix/transform_chain.c"
    server.ask("open", view=5, files=[chain], settings={"target": TARGET}, shown=False)
    problems = server.ask("inspect", view=5)["problems"]
    expected = ii.matrix_remarks(chain, target=TARGET).findings
    assert problems
    assert [f"{chain.name}:{one['line']}" for one in problems] == expected["source"].tolist()

    source = written(folder / "bad.c", "int a = one;\n\nint b = two;\n")
    problems = server.refusal("open", view=6, files=[source])["problems"]
    assert [(one["line"], one["message"]) for one in problems] == [
        (1, "use of undeclared identifier 'one'"),
        (3, "use of undeclared identifier 'two'"),
    ]


def test_saved_files_open_and_compare_with_no_compiler(folder, tmp_path, monkeypatch):
    model = ii.analyze(written(tmp_path / "w.mlir", sources.WAITS)).save(tmp_path / "w.insight")
    lowered = ii.matrix_remarks(written(tmp_path / "product.c", PRODUCT), target=TARGET)
    matrix = lowered.save(tmp_path / "product.insight")
    # Any compiler would now run out of time, and the cache has nothing.
    monkeypatch.setenv("IREE_INSIGHT_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("IREE_INSIGHT_TIMEOUT", "1e-9")
    settings = {"device": "a100", "target": "x86_64-linux-gnu", "modelFlags": ["--no-such-flag"]}
    server = Client(folder)
    with server.process:
        for view, files in enumerate([[model], [matrix], [model, model]]):
            server.ask("open", view=view, files=files, settings=settings)
            blocks = [block for part in server.documents[view]["parts"].values() for block in part]
            assert [block for block in blocks if block["id"] == "failure"] == []
            assert server.ask("inspect", view=view) == {"problems": [], "lenses": [], "choices": []}
        assert server.figure(1, "header", "Loads") == "16"
        assert "Timed out" in server.refusal("open", files=[tmp_path / "w.mlir"])["message"]


@pytest.mark.parametrize(
    ("method", "fields", "cause"),
    [
        ("dance", {}, "no method named 'dance'"),
        ("edit", {"view": 99}, "not open"),
        ("open", {"files": ["gone.mlir"]}, "gone.mlir"),
        ("open", {"files": ["a.c"], "settings": {"matrixFlags": "-O2"}}, r"array.*matrixFlags"),
    ],
)
def test_a_bad_request_is_refused_with_its_cause(server, method, fields, cause):
    server.write("{ not JSON")
    while "error" not in (line := server.read()):
        pass
    assert "This is no request" in line["error"]["message"]
    assert re.search(cause, server.refusal(method, **fields)["message"])


def compiling(server, folder):
    """Starts a compile that cannot finish, since it includes a pipe that nobody writes to."""
    if not (folder / "pipe.h").exists():
        os.mkfifo(folder / "pipe.h")
    id = server.send("open", view=9, files=[written(folder / "waits.c", '#include "pipe.h"\n')])
    server.reply(id, ["progress"])
    return id, eventually(psutil.Process(server.process.pid).children)


def test_a_cancel_and_the_end_of_the_input_each_end_the_compiler(folder):
    server = Client(folder)
    with server.process:
        id, children = compiling(server, folder)
        server.send("cancel", request=id)
        assert server.reply(id)["error"] == {"message": "Cancelled.", "log": ""}
        assert psutil.wait_procs(children, 20)[1] == []

        _, children = compiling(server, folder)
        server.process.stdin.close()
        assert server.process.wait(20) == 0
        assert psutil.wait_procs(children, 20)[1] == []


def test_edits_that_a_saved_file_opens_with_stay_undone(server, folder):
    widget = ii.analyze(DOUBLE).widget()
    widget.selection = {"layer": "encoder"}
    request = {"files": [widget.save(folder / "selected.insight")]}
    server.ask("open", view=20, **request)
    assert server.documents[20]["selection"] == {"layer": "encoder"}
    server.edit(20, "select", {})
    server.ask("open", view=21, choices=server.ask("inspect", view=20)["choices"], **request)
    assert server.documents[21]["selection"] == {}


def test_the_compiler_setting_applies_to_a_source_and_never_to_a_saved_file(server, folder):
    log, real = folder / "compiler-runs", iree_program("iree-compile")
    script = written(
        folder / "my-compile", f"#!/bin/sh\necho run >> '{log}'\nexec '{real}' \"$@\"\n"
    )
    script.chmod(0o755)
    source, settings = written(folder / "theirs.mlir", DOUBLE), {"compiler": "./my-compile"}
    server.ask("open", view=90, files=[source], settings=settings)
    assert log.exists()
    saved = ii.analyze(source, compiler=script).save(folder / "theirs.insight")
    log.unlink()
    server.ask("open", view=91, files=[saved], settings=settings)
    assert not log.exists()
