"""What a bundle is for. A profile names no module and no shapes, so this record vouches for it."""

import re
import shlex
from pathlib import Path

import msgspec

from iree_insight.errors import InsightError
from iree_insight.experiment.bundle_text import FLAG_FILE
from iree_insight.model.invocation import Invocation
from iree_insight.model.module import module_flags
from iree_insight.output_folder import file_sha256
from iree_insight.toolchain import cache
from iree_insight.toolchain.compilers import DISTRIBUTION

RECORD_FILE = "bundle.json"
_CALL = ("function", "shapes and values")


class _Record(msgspec.Struct):
    """`call_flags` are those that `run.flags` was written with.

    `earlier_profiles` has the digest of each profile that another bundle left in the folder.
    """

    facts: dict[str, str]
    call_flags: list[str]
    earlier_profiles: list[str] = []


def write_record(invocation: Invocation, command_id: int | None, draft: Path, target: Path) -> None:
    facts = _facts(invocation) | ({} if command_id is None else {"part": f"command {command_id}"})
    before = _read(target)
    if before and before.facts == facts:
        earlier = before.earlier_profiles
    else:
        earlier = [file_sha256(file) for file in sorted(target.glob("*.ireeprof"))]
    record = _Record(facts, _call_flags(draft), earlier)
    (draft / RECORD_FILE).write_bytes(msgspec.json.format(msgspec.json.encode(record)) + b"\n")


def require_recorded_for(invocation: Invocation, profile: Path) -> None:
    """Raises if the profile lies in a bundle, and that is not one of this call."""
    if (record := _read(profile.parent)) is None:
        return
    refusal = (
        f"{profile.name} is not a profile of {invocation.function} of {invocation.model.title}"
    )
    if file_sha256(profile) in record.earlier_profiles:
        raise InsightError(f"{refusal}: it was recorded before its folder got another bundle.")
    is_edited = _call_flags(profile.parent) != record.call_flags
    for name, ours in _facts(invocation).items():
        if (theirs := record.facts.get(name)) != ours and not (is_edited and name in _CALL):
            raise InsightError(
                f"{refusal}. Its bundle differs in its {name}.\n"
                f"The bundle has {theirs or 'none'}, and this call has {ours or 'none'}."
            )


def cores_beside(profile: Path) -> int | None:
    """The cores that the `run.flags` of the profile's bundle asks for, if it does."""
    if not (file := profile.parent / FLAG_FILE).is_file():
        return None
    text = file.read_text("utf-8-sig", "replace")
    found = re.search(r"^--task_topology_(?:max_)?group_count=([1-9][0-9]{0,5})$", text, re.M)
    return int(found[1]) if found else None


def _facts(invocation: Invocation) -> dict[str, str]:
    program, binding = invocation.program, invocation.binding
    made = program.provenance
    sizes = {**made.pin, **binding.dims, **{f"argument {n}": v for n, v in binding.values.items()}}
    tuning = made.rewrites, sorted(made.tilings.items())
    return {
        "part": "the whole model",
        "model": str(
            cache.key(
                made.sha256,
                sorted([*made.digests.values(), *(one.digest for one in made.others.values())]),
            )
        ),
        "IREE release": made.versions.get(DISTRIBUTION, "unknown"),
        "target": ", ".join(f"{one.backend} {one.arch or ''}".strip() for one in program.targets),
        "flags": shlex.join(sorted(module_flags(invocation.model))),
        "tuning": str(cache.key(tuning)) if any(tuning) else "",
        "function": invocation.function or "",
        "shapes and values": ", ".join(f"{name}={size}" for name, size in sorted(sizes.items())),
    }


def _call_flags(folder: Path) -> list[str]:
    """A user who has edited these has chosen another call, which the record cannot vouch for."""
    if not (folder / FLAG_FILE).is_file():
        return []
    lines = (folder / FLAG_FILE).read_text("utf-8-sig", "replace").splitlines()
    return [line.partition("=@")[0] for line in lines if line.startswith(("--function", "--input"))]


def _read(folder: Path) -> _Record | None:
    if not (file := folder / RECORD_FILE).is_file():
        return None
    try:
        return msgspec.json.decode(file.read_bytes(), type=_Record)
    except msgspec.DecodeError as error:
        raise InsightError(f"{file} is not the record of a bundle: {error}.") from None
