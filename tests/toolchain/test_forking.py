"""A job that is forked from a server cannot be told from one that starts as a new process."""

import json
import multiprocessing
import os
import resource
import sys
import threading
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import psutil
import pytest

import iree_insight as ii
from iree_insight.toolchain import jobs, process
from iree_insight.toolchain.forking import stop_servers
from tests.inputs import run
from tests.toolchain.test_faults import alive, wait_until


def job(name, payload=None, **options):
    return jobs.run_job(f"tests.toolchain.sample_jobs:{name}", payload, **options)


def describe(**options):
    return json.loads(job("describe", **options))


@pytest.fixture
def server():
    describe()
    parent = describe()["parent"]
    assert parent != os.getpid()
    return psutil.Process(parent)


@pytest.mark.parametrize("tool", ["IREE", "PyTorch"])
def test_the_second_job_is_forked_from_a_server_with_one_thread(tool, monkeypatch):
    monkeypatch.delenv("OPENBLAS_NUM_THREADS")
    stop_servers()
    first, second, third = (describe(tool=tool) for _ in range(3))
    assert first["parent"] == os.getpid() != second["parent"] == third["parent"]
    assert psutil.Process(second["parent"]).num_threads() == 1
    assert third["has_torch"] == (tool == "PyTorch")
    assert third["temporary_is_own"]


def test_other_systems_start_each_job(server, monkeypatch):
    monkeypatch.setattr(sys, "platform", "darwin")
    assert describe()["parent"] == os.getpid()


def test_a_job_inherits_what_the_caller_has_now(server, monkeypatch, tmp_path):
    def assert_is_as_if_started():
        forked = describe()
        with monkeypatch.context() as patch:
            patch.setattr(sys, "platform", "darwin")
            assert forked["inherited"] == describe()["inherited"]
        return forked["parent"]

    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("IREE_INSIGHT_CACHE_LIMIT", "1GiB")
    assert assert_is_as_if_started() == server.pid
    monkeypatch.syspath_prepend(tmp_path)
    assert_is_as_if_started()
    umask, cores = os.umask(0o077), os.sched_getaffinity(0)
    files = resource.getrlimit(resource.RLIMIT_NOFILE)
    try:
        assert_is_as_if_started()
        os.sched_setaffinity(0, [min(cores)])
        assert_is_as_if_started()
        resource.setrlimit(resource.RLIMIT_NOFILE, (files[0] - 1, files[1]))
        assert_is_as_if_started()
    finally:
        os.umask(umask)
        os.sched_setaffinity(0, cores)
        resource.setrlimit(resource.RLIMIT_NOFILE, files)
    wait_until(lambda: not alive(server))


def test_a_new_package_or_a_variable_of_the_loader_gets_a_new_server(monkeypatch, tmp_path):
    (packages := tmp_path / "site-packages").mkdir()
    monkeypatch.syspath_prepend(packages)
    describe()
    servers = {describe()["parent"]}
    (packages / "new.py").touch()
    servers.add(describe()["parent"])
    monkeypatch.setenv("LD_LIBRARY_PATH", str(tmp_path))
    assert len({*servers, describe()["parent"]}) == 3


def test_output_is_captured(server):
    with pytest.raises(ii.InsightError, match=r"^complained$") as raised:
        job("leave", 3)
    assert raised.value.log == "said\ncomplained\n"


def test_threads_get_their_own_results_at_once(server, tmp_path):
    """Each job ends only when all have begun."""
    wait = f"until [ $(ls '{tmp_path}' | wc -l) = 4 ]; do sleep 0.01; done"
    commands = [f"touch '{tmp_path}/{number}'; {wait}" for number in range(4)]
    with ThreadPoolExecutor(4) as threads:
        assert [*threads.map(lambda one: job("shell", one).decode(), commands)] == commands


@pytest.mark.parametrize("fault", ["cancel", "the server's death"])
def test_all_that_a_job_started_ends_with_it(server, fault):
    cancel, started = threading.Event(), []

    def strike(pid):
        wait_until(lambda: len(server.children(recursive=True)) == 3)
        started.extend(server.children(recursive=True))
        cancel.set() if fault == "cancel" else server.kill()

    error = process.Cancelled if fault == "cancel" else ii.InsightError
    with process.supervised(progress=strike, cancel=cancel), pytest.raises(error):
        job("shell", "sleep 600; true")
    wait_until(lambda: not any(map(alive, started)))
    assert (describe()["parent"] == server.pid) == (fault == "cancel")


def test_a_job_runs_though_an_import_ends_the_server(server, monkeypatch, tmp_path):
    (tmp_path / "fatal.py").write_text("import os\nos._exit(1)\n")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(jobs, "_IREE_MODULES", ("fatal",))
    assert [describe()["parent"] for _ in range(3)] == [os.getpid()] * 3


def test_an_idle_server_ends_and_another_takes_its_place(monkeypatch, tmp_path):
    (tmp_path / "hurried.py").write_text("import __main__\n__main__._IDLE_S = 0\n")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(jobs, "_IREE_MODULES", ("hurried",))
    describe()
    first = psutil.Process(describe()["parent"])
    wait_until(lambda: not alive(first))
    assert describe()["parent"] not in (first.pid, os.getpid())


@pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning")
def test_a_fork_of_the_caller_has_a_server_of_its_own(server):
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
        name = "tests.toolchain.sample_jobs:describe"
        answers = [json.loads(pool.submit(jobs.run_job, name, None).result()) for _ in range(2)]
        theirs = psutil.Process(answers[1]["parent"])
        assert theirs.ppid() == answers[0]["parent"] != os.getpid()
    wait_until(lambda: not alive(theirs))
    assert describe()["parent"] == server.pid


def test_a_forks_memory_counts_as_that_of_the_callers_children():
    script = (
        "import resource\n"
        "from iree_insight.toolchain import forking, jobs\n"
        "for size in 1, 2**28: jobs.run_job('tests.toolchain.sample_jobs:hold', size)\n"
        "forking.stop_servers()\n"
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    assert int(run("python", "-c", script).stdout) * 1024 > 2**28
