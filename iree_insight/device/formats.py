"""Which format a description is in, JSON or DLTI, when it is read and when it is written."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from iree_insight.device import dlti, entries
from iree_insight.files import PathLike, write_atomically


def records_in(text: str) -> object:
    """The devices as JSON's data, not yet checked."""
    is_json = text.lstrip("\ufeff \t\r\n").startswith("[")
    is_dlti = (dlti.SYSTEM in text or dlti.MAP in text) and not is_json
    return dlti.parse_dlti(text) if is_dlti else entries.parse_json(text)


def write(records: Iterable[dict[str, Any]], path: PathLike) -> Path:
    """A `.mlir` file gets an empty module with the DLTI attribute, and any other gets JSON."""
    is_mlir = Path(path).suffix.lower() == ".mlir"
    text = dlti.in_module(dlti.print_dlti(records)) if is_mlir else entries.print_json(records)
    return write_atomically(path, text.encode())
