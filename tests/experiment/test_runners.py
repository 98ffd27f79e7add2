"""Runs on all cores, on a Vulkan device, and over ssh to a server that the test starts."""

import getpass
import os
import socket
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import psutil
import pytest
from click.testing import CliRunner

import iree_insight as ii
from iree_insight.cli import main
from iree_insight.experiment.machines import open_machine, ssh
from iree_insight.experiment.machines.machine import Command, Machine
from iree_insight.toolchain.programs import iree_program
from tests.cost.programs import SOURCE
from tests.experiment.running import outputs, prepared
from tests.inputs import program, run

ODD_NAME = "it's $(a) `name`; *"
SQUARE = f"""func.func @"{ODD_NAME}"(%x: tensor<64xf32>) -> tensor<64xf32> {{
  %y = arith.mulf %x, %x : tensor<64xf32>
  return %y : tensor<64xf32>
}}"""
X = np.arange(64, dtype="f")


def test_all_cores_are_the_default():
    topology = run("iree-run-module", "--dump_task_topologies").stdout
    add = ii.analyze(SOURCE).at(function="add", shapes=[(9,)])
    for options, cores in [
        ({}, topology.count("# group[")),
        ({"cores": 1}, 1),
        ({"device": ii.DeviceDesc(0, "CPU", NUM_CORES=1)}, 1),
    ]:
        add.measure(repeats=2, **options)
        assert add._invocation.measurement.cores == cores
    for cores in (0, 10_000, 1.5, True):
        with pytest.raises(ii.InsightError, match="cores must be"):
            add.measure(cores=cores)


def test_a_vulkan_device_gives_outputs_and_each_dispatchs_time():
    if "vulkan://" not in run("iree-run-module", "--list_devices=vulkan", check=False).stdout:
        pytest.skip("There is no Vulkan device. Debian's mesa-vulkan-drivers has one.")
    source = SQUARE.replace(ODD_NAME, "main")
    analysis = ii.analyze(source, flags="--iree-hal-target-device=vulkan")
    np.testing.assert_array_equal(outputs(analysis, [X]), [X * X])
    [seconds] = analysis.measure(repeats=2)["measured_s"]
    assert seconds > 0
    swept = ii.sweep(source, [[], ["--iree-hal-target-device=vulkan"]], measure=True).points
    assert swept["outputs_differ"].tolist() == [False, False]
    assert swept["measured_s"].notna().all()


class Server:
    """`temporary` is its temporary folder, and `tools` is on its PATH."""

    def __init__(self, folder):
        self.folder, self.temporary, self.tools = folder, folder / "t m p", folder / "tools"
        for place in (self.temporary, self.tools, folder / "bin"):
            place.mkdir()
        for tool in ("iree-run-module", "iree-benchmark-module", "iree-cpuinfo"):
            (self.tools / tool).symlink_to(iree_program(tool))
        for key in ("host", "user"):
            run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", folder / key)
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]
        self.url = f"ssh://{getpass.getuser()}@board:{self.port}"
        (folder / "sshd_config").write_text(
            f"ListenAddress 127.0.0.1:{self.port}\nHostKey {folder}/host\nPidFile none\n"
            f"AuthorizedKeysFile {folder}/user.pub\nStrictModes no\nUsePAM no\n"
            f'SetEnv "PATH={self.tools}:/usr/bin:/bin" "TMPDIR={self.temporary}" "HOME={folder}"\n'
        )
        (folder / "config").write_text(
            f"Host board\nHostName 127.0.0.1\nIdentityFile {folder}/user\nLogLevel ERROR\n"
            f"UserKnownHostsFile {folder}/known\nStrictHostKeyChecking accept-new\n"
        )
        # ssh finds the user's own configuration by the account, and not by HOME.
        (folder / "bin/ssh").write_text(f'#!/bin/sh\nexec {program("ssh")} -F {folder}/config "$@"')
        (folder / "bin/ssh").chmod(0o755)

    def start(self):
        sshd = "/usr/sbin/sshd" if Path("/usr/sbin/sshd").exists() else program("sshd")
        if os.geteuid() == 0:
            Path("/run/sshd").mkdir(exist_ok=True)
        self.process = subprocess.Popen([sshd, "-D", "-f", self.folder / "sshd_config"])
        while self.process.poll() is None:
            with socket.socket() as probe:
                if not probe.connect_ex(("127.0.0.1", self.port)):
                    return
            time.sleep(0.02)
        raise AssertionError("sshd did not start")

    def stop(self):
        self.process.kill()
        self.process.wait()


@pytest.fixture
def server(tmp_path, monkeypatch):
    (started := Server(tmp_path)).start()
    monkeypatch.setenv("PATH", f"{tmp_path / 'bin'}{os.pathsep}{os.environ['PATH']}")
    yield started
    started.stop()


def test_another_machine_runs_it_and_is_left_clean(server, tmp_path):
    analysis = ii.analyze(SQUARE)
    with prepared(analysis, [X], on=server.url) as (runner, one):
        [result] = runner.outputs(one.module, [one.call])
        [module] = server.temporary.glob(f"*/{runner.machine.name_of(one.module.path)}")
        sent = module.stat().st_ctime_ns
        [times] = runner.time([one], 0.01)
        assert module.stat().st_ctime_ns == sent
    np.testing.assert_array_equal(result.values, X * X)
    assert min(times.rounds) > 0
    (tmp_path / "m.mlir").write_text(SQUARE)
    words = ["stats", str(tmp_path / "m.mlir"), "--frame=measure", "--format=csv"]
    printed = CliRunner().invoke(main, [*words, "--on", server.url, "--cores=1"]).output
    assert float(printed.splitlines()[1].split(",")[-2]) > 0
    assert [*server.temporary.iterdir()] == []


def test_tools_run_under_the_batch_policy_and_the_caller_does_not(server, monkeypatch):
    monkeypatch.setattr("iree_insight.experiment.machines.local.iree_program", Path)
    asking = Command(sys.executable, ["-c", "import os; print(os.sched_getscheduler(0))"])
    own = os.sched_getscheduler(0)
    for url in (None, server.url):
        with open_machine(url) as machine:
            assert int(machine.run([asking])[0].stdout) == os.SCHED_BATCH
    assert os.sched_getscheduler(0) == own


def test_missing_tools_and_bad_addresses_are_named(server):
    analysis = ii.analyze(SQUARE)
    (server.tools / "iree-benchmark-module").unlink()
    with pytest.raises(ii.InsightError, match=r"lacks iree-benchmark-module\. .*pip install"):
        analysis.measure(on=server.url)
    for url in ("board", "ssh://-oProxyCommand=x", "ssh://a b", "http://board", 22):
        with pytest.raises(ii.InsightError, match="on must be of the form"):
            analysis.measure(on=url)
    server.stop()
    with pytest.raises(ii.InsightError, match="Connection refused"):
        analysis.measure(on=server.url)


def test_a_dropped_connection_is_made_again(server):
    """The first try cuts its own connection and loses the folder, as a restart would."""
    cut = server.tools / "cut"
    cut.write_text(
        f'#!/bin/sh\n[ -e {server.folder}/once ] && exec cat "$1"\n'
        f'echo $$ >{server.folder}/once; rm -rf "$PWD"\n'
        "kill -9 $(ps -o ppid= -p $(ps -o sid= -p $$))\nexec sleep 600\n"
    )
    cut.chmod(0o755)
    (server.folder / "data.bin").write_text("sent again")
    with open_machine(server.url) as machine:
        [finished] = machine.run([Command("cut", [machine.name_of(server.folder / "data.bin")])])
    assert finished.stdout == "sent again"
    left_over = int((server.folder / "once").read_text())
    deadline = time.monotonic() + 60
    while psutil.pid_exists(left_over) and psutil.Process(left_over).status() != "zombie":
        assert time.monotonic() < deadline
        time.sleep(0.05)


def test_a_hang_and_a_crash_there_are_results(server):
    with open_machine(server.url) as machine:
        hang, crash = machine.run(
            [Command("sleep", ["600"], timeout_s=1), Command("sh", ["-c", "kill -SEGV $$"])]
        )
    assert (hang, crash.returncode) == (None, -11)


def test_a_search_that_loses_its_machine_keeps_what_it_has(server, monkeypatch):
    from iree_insight.tuning.tile_search import TileSearch

    def lose_the_machine(self, *_):
        server.stop()
        self._experiment.time([self._models.fastest])

    monkeypatch.setattr(ssh, "_RETRY_AFTER_S", (0.01,))
    monkeypatch.setattr(TileSearch, "run", lose_the_machine)
    monkeypatch.setattr("iree_insight.tuning.proposals.linked", lambda program: ())
    tuning = ii.tune(SQUARE, on=server.url, budget_s=1)
    assert tuning.speedup == 1
    assert "Connection refused" in tuning._tuned.report.notes[0]


def test_the_target_is_the_other_machines_cpu(server, monkeypatch):
    older = property(lambda self: frozenset({"sse3"} if self.url else {"sse3", "ssse3"}))
    monkeypatch.setattr(Machine, "features", older)
    with pytest.raises(ii.InsightError, match="lacks its ssse3"):
        ii.analyze(SQUARE).measure(on=server.url)
    [flags] = ii.sweep(SQUARE, [[]], on=server.url).points["flags"]
    assert "--iree-llvmcpu-target-cpu-features=+sse3" in flags
