"""The finished `.vmfb`, reconciled with the constants that were read at the `stream` phase.

A `.vmfb` is also a ZIP archive. It lists the VM program, each kernel binary, and each constant
buffer but the smallest, which lie inside the program.
"""

import io
import re
import zipfile
from typing import NamedTuple

import pandas as pd

from iree_insight.frames.tables import frame
from iree_insight.model.attachments import AttachmentKind
from iree_insight.model.compiled import CompiledModel
from iree_insight.model.module import build_module
from iree_insight.toolchain import process

_PROGRAM = "module.fb"
_DEBUG_SECTIONS = (".debug_", ".symtab", ".strtab")
_CONSTANTS = re.compile(r"_const(_\d+)*\.\w+")


class Contents(NamedTuple):
    """The size of the `.vmfb`, and of each file in it. `debug` is a part of the kernels' files."""

    total: int
    files: dict[str, int]
    debug: int = 0


def _contents(model: CompiledModel) -> Contents:
    with process.scratch() as folder:
        build_module(model, path := folder / "module.vmfb")
        if not zipfile.is_zipfile(path):  # It is not with --iree-vm-emit-polyglot-zip=false.
            return Contents(path.stat().st_size, {})
        with zipfile.ZipFile(path) as archive:
            files = {entry.filename: entry.file_size for entry in archive.infolist()}
            debug = sum(_debug_bytes(archive.read(name)) for name in files if name.endswith(".so"))
        return Contents(path.stat().st_size, files, debug)


def _debug_bytes(library: bytes) -> int:
    from elftools.elf.elffile import ELFFile

    if not library.startswith(b"\x7fELF"):
        return 0
    sections = ELFFile(io.BytesIO(library)).iter_sections()
    return sum(one["sh_size"] for one in sections if one.name.startswith(_DEBUG_SECTIONS))


_CONTENTS = AttachmentKind("module contents", 1, Contents, lambda model, _: _contents(model))


def known_contents(model: CompiledModel) -> Contents | None:
    """None until `module_size` has been asked for. This never runs a compiler."""
    return model.attachments.find(_CONTENTS)


def module_size(model: CompiledModel) -> pd.DataFrame:
    total, files, _ = model.attachment(_CONTENTS)
    data, padding = (
        sum(constant.bytes or 0 for constant in model.program.constants if constant.kind == kind)
        for kind in ("embedded", "padding")
    )
    rows = [
        ("tensor data", data, "the embedded rows of `constants`"),
        ("padding", padding, "alignment between tensors"),
    ]
    if files:
        apart = sum(size for name, size in files.items() if _CONSTANTS.fullmatch(name))
        program = files.get(_PROGRAM, 0)
        inside = data + padding - apart
        rows += [
            ("kernels", sum(files.values()) - apart - program, "machine code for the devices"),
            (
                "host program",
                program - inside if 0 <= inside < program else program,
                "VM bytecode, names, signatures and debug information",
            ),
            ("container", total - sum(files.values()), "the archive's headers and alignment"),
        ]
    rest = total - sum(size for _, size, _ in rows)
    rows.append(("remainder", rest, "what the rows above do not explain"))
    return frame({"part": str, "bytes": int, "meaning": str}, rows)
