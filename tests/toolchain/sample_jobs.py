"""Jobs that tell what their process is like."""

import json
import os
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

from iree_insight.toolchain.jobs import announce


def describe(payload: None, folder: Path) -> bytes:
    return json.dumps(
        {
            "parent": os.getppid(),
            "has_torch": "torch" in sys.modules,
            "temporary_is_own": tempfile.gettempdir() == str(folder),
            "inherited": {
                "environment": {k: v for k, v in os.environ.items() if str(folder) not in v},
                "folder": str(Path.cwd()),
                "path": sys.path,
                "umask": os.umask(0),
                "cores": sorted(os.sched_getaffinity(0)),
                "files": resource.getrlimit(resource.RLIMIT_NOFILE),
                "descriptors": len([*Path("/proc/self/fd").iterdir()]),
            },
        }
    ).encode()


def shell(command: str, folder: Path) -> bytes:
    announce(str(os.getpid()))
    subprocess.run(["sh", "-c", command], check=True)
    return command.encode()


def leave(status: int, folder: Path) -> bytes:
    print("said", flush=True)
    print("complained", file=sys.stderr, flush=True)
    os._exit(status)


def hold(size: int, folder: Path) -> bytes:
    return (b"x" * size)[:1]
