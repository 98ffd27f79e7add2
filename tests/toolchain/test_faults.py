"""A compile that is killed, starved, timed out or interrupted: a clear error, and nothing left."""

import os
import resource
import signal
import subprocess
import sys
import time
from contextlib import suppress

import psutil
import pytest

import iree_insight as ii
from iree_insight.toolchain import process
from iree_insight.toolchain.forking import stop_servers
from iree_insight.toolchain.jobs import run_job
from iree_insight.toolchain.kernels.compile import compile_executable
from iree_insight.toolchain.llvm.clang import find_clang
from iree_insight.toolchain.watchdog import held_by_tools
from tests.inputs import CASES, program

SOURCE = CASES / "stream/loop.mlir"


@pytest.fixture(autouse=True)
def temporary(tmp_path, monkeypatch, empty_cache):
    """The folder for temporary files. It must end up empty, and no child may be left."""
    folder = tmp_path / "temporary"
    folder.mkdir()
    monkeypatch.setenv("TMPDIR", str(folder))
    monkeypatch.setattr("tempfile.tempdir", None)
    stop_servers()
    before = set(psutil.Process().children(recursive=True))
    yield folder
    assert compiler() is None
    stop_servers()
    assert set(psutil.Process().children(recursive=True)) <= before
    assert [*folder.iterdir()] == []


@pytest.fixture(params=["started", "forked"])
def either_way(request):
    """The first job starts as a new process, and later ones are forked."""
    if request.param == "forked":
        run_job("iree_insight.worker.jobs.archives:list_archives", [])


def compiler(parent=None):
    for child in psutil.Process(parent).children():
        with suppress(psutil.NoSuchProcess):
            if "read_program" in " ".join(child.cmdline()):
                return child
            if "fork_server" in " ".join(child.cmdline()) and (forks := child.children()):
                return forks[0]
    return None


def on_first_step(action):
    done = []
    return process.supervised(progress=lambda activity: done or done.append(action()))


@pytest.mark.parametrize(
    ("sign", "cause"), [(signal.SIGKILL, "killed.*memory"), (signal.SIGSEGV, "crashed")]
)
def test_a_dead_compiler_is_an_error_and_the_next_call_works(sign, cause, either_way):
    with (
        on_first_step(lambda: compiler().send_signal(sign)),
        pytest.raises(ii.InsightError, match=cause),
    ):
        ii.analyze(SOURCE)
    assert ii.analyze(SOURCE).summary["dispatches"] == 20


def test_out_of_memory(either_way):
    def starve():
        child = compiler()
        child.rlimit(resource.RLIMIT_AS, (child.memory_info().vms + (1 << 30),) * 2)

    # MLIR folds this store element by element, which takes several times the limit.
    kind = "tensor<1073741824xi32>"
    source = f"""func.func @f() -> {kind} {{
      %a = arith.constant dense<1> : {kind}
      %i = arith.constant 0 : index
      %two = arith.constant 2 : i32
      %b = flow.tensor.store %two, %a[%i] : {kind}
      return %b : {kind}
    }}"""
    with on_first_step(starve), pytest.raises(ii.InsightError, match="out of memory"):
        ii.analyze(source)


def test_a_timeout(monkeypatch, either_way):
    monkeypatch.setenv("IREE_INSIGHT_TIMEOUT", "0.001")
    with pytest.raises(ii.InsightError, match=r"Timed out after 0\.001 s"):
        ii.analyze(SOURCE)
    monkeypatch.setenv("IREE_INSIGHT_TIMEOUT", "soon")
    with pytest.raises(ii.InsightError, match="IREE_INSIGHT_TIMEOUT must be"):
        ii.analyze(SOURCE)


def test_an_interrupt_ends_the_child(either_way):
    with (
        on_first_step(lambda: os.kill(os.getpid(), signal.SIGINT)),
        pytest.raises(KeyboardInterrupt),
    ):
        ii.analyze(SOURCE)


@pytest.mark.parametrize(("sign", "status"), [(signal.SIGINT, 130), (signal.SIGKILL, -9)])
def test_the_child_does_not_outlive_the_command(sign, status, temporary):
    with subprocess.Popen(
        [program("iree-insight"), "stats", SOURCE], stderr=subprocess.PIPE
    ) as cli:
        while not (child := compiler(cli.pid)):
            assert cli.poll() is None
            time.sleep(0.005)
        cli.send_signal(sign)
        assert b"Traceback" not in cli.communicate()[1]
    assert cli.returncode == status
    wait_until(lambda: not alive(child) and not any(temporary.iterdir()))


def kill_caller(script, is_ready):
    """Run a Python script, kill it when it is ready, and wait for all that it started to end."""
    imports = "import time\nfrom iree_insight.toolchain import process\n"
    with subprocess.Popen([sys.executable, "-c", imports + script]) as caller:
        started = psutil.Process(caller.pid).children
        try:
            wait_until(lambda: is_ready(started(recursive=True)))
            doomed = started(recursive=True)
        finally:
            caller.kill()
    wait_until(lambda: not any(map(alive, doomed)))


def test_no_tool_outlives_a_killed_caller():
    script = "process.run(['sh', '-c', 'trap \"\" TERM; sleep 600 & sleep 601'])"
    kill_caller(script, lambda started: sum(child.name() == "sleep" for child in started) == 2)


@pytest.mark.parametrize(
    "awaited", ["iree_insight.toolchain.fork_server", "600"], ids=["while it imports", "with a job"]
)
def test_no_fork_server_outlives_a_killed_caller(awaited, temporary):
    def is_ready(started):
        with suppress(psutil.NoSuchProcess):
            return any(awaited in child.cmdline() for child in started)

    script = (
        "from iree_insight.toolchain.jobs import run_job\n"
        "for command in 'true', 'sleep 600; true':\n"
        "    run_job('tests.toolchain.sample_jobs:shell', command)"
    )
    kill_caller(script, is_ready)
    assert [*temporary.iterdir()] == []


WRITER = 'trap "" TERM; while :; do mkdir -p "$0/dumps/$((n += 1))"; done'


@pytest.mark.parametrize(
    "script",
    [
        "with process.scratch() as folder: (folder / 'dumps').mkdir(); time.sleep(600)",
        f"with process.scratch() as folder: process.run(['sh', '-c', {WRITER!r}, folder])",
        "from iree_insight.output_folder import BUNDLE, output_folder; import os\n"
        "with output_folder(os.environ['TMPDIR'] + '/out', BUNDLE) as (folder, _):\n"
        "    (folder.parent / 'dumps').mkdir(); time.sleep(600)",
    ],
    ids=["between tools", "while a tool writes", "with a draft of its output"],
)
def test_a_killed_caller_leaves_no_folder(script, temporary):
    kill_caller(script, lambda _: any(temporary.glob("*/dumps")))
    assert [*temporary.iterdir()] == []


def test_a_kernel_whose_compiler_was_killed_is_compiled_again(monkeypatch):
    killed = process.Finished(-signal.SIGKILL, "", "", "")
    with monkeypatch.context() as patch:
        patch.setattr(process, "run", lambda argv: killed)
        assert "was killed" in compile_executable("not MLIR", "llvm-cpu", []).error
    assert "custom op 'not' is unknown" in compile_executable("not MLIR", "llvm-cpu", []).error


def test_a_crash_on_windows_is_named():
    crashed = process.Finished(0xC0000005, "", "", "generating code").crash_error("IREE")
    assert str(crashed) == "IREE crashed (Access violation) during this step: generating code."
    assert process.Finished(1, "", "", "").crash_error("IREE") is None


def test_a_full_temporary_folder_is_named(temporary):
    with pytest.raises(ii.InsightError, match=f"{temporary} is full"), process.scratch() as folder:
        (folder / "out").symlink_to("/dev/full")
        command = ["-c", "-x", "c", os.devnull, "-S", "-o", folder / "out"]
        find_clang().run(command, folder=folder)


def test_a_folder_waits_for_the_tools_of_a_job_too():
    [held] = held_by_tools()
    tool = [
        sys.executable,
        "-c",
        f"import os; exit(os.fstat({held}).st_ino != {os.fstat(held)[1]})",
    ]
    job = f"from iree_insight.toolchain import within_job; exit(within_job.run({tool}).returncode)"
    assert process.run([sys.executable, "-c", job]).returncode == 0


def alive(child):
    try:
        return child.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def wait_until(holds):
    deadline = time.monotonic() + 60
    while not holds():
        assert time.monotonic() < deadline
        time.sleep(0.02)
