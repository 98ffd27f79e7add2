"""Triage of Kokoro, whose ONNX does not compile: its time, and whether each reproducer fails."""

import os
import shlex
import subprocess
import sys
import tempfile
import time

from huggingface_hub import hf_hub_download

import iree_insight as ii
from iree_insight.toolchain.forking import stop_servers
from iree_insight.toolchain.programs import iree_program

TARGET_S = 120


def main() -> int:
    model = hf_hub_download("onnx-community/Kokoro-82M-v1.0-ONNX", "onnx/model.onnx")
    with tempfile.TemporaryDirectory() as folder:
        os.environ["IREE_INSIGHT_CACHE"] = f"{folder}/cache"
        started = time.monotonic()
        blockers = ii.triage(model, folder=f"{folder}/reproducers")
        stop_servers()
        seconds, times = time.monotonic() - started, os.times()
        as_stated = []
        for row in blockers.itertuples():
            command = [iree_program("iree-compile"), *shlex.split(row.command)[1:]]
            finished = subprocess.run(command, cwd=folder, capture_output=True, text=True)
            crashed = finished.returncode < 0 and row.message.startswith("crashed")
            as_stated.append(crashed or row.message in finished.stderr)
    print(
        blockers[["op", "stage", "count", "remedy"]].assign(fails_as_stated=as_stated).to_string()
    )
    cpu_s = times.children_user + times.children_system
    print(f"{seconds:.0f} s, and {cpu_s:.0f} s of CPU. The target is {TARGET_S} s.")
    return 0 if as_stated and all(as_stated) and seconds < TARGET_S else 1


if __name__ == "__main__":
    sys.exit(main())
