"""The files and folders that a compiler's flags name, and where in the flags they are named."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from iree_insight.toolchain import known_flags

_TAKES_A_PATH = re.compile(
    r"file|path|dir$|-(to|from|with)$|substitute|library|bitcode|plugin|listing|reproducer|module$"
    r"|parameters?(-import|-export|-splat)?$|include|imacros|list$|overlay|config$|^Xclang$"
)
_LOOKS_LIKE_A_PATH = re.compile(r"[/\\]|\.[A-Za-z]\w*$")
# Their values start with the name of a scope, an executable or an architecture, and an `=`.
_KEYED = re.compile(r"parameter|substitute-executable-[a-z]+$|link-bitcode|load-plugin")
_PASS_OPTION = re.compile(r"""([\w-]+)=(?:"([^"]*)"|'([^']*)'|([^\s{}]+))""")
_READS_A_FOLDER = re.compile(r"-from$|search-path$|bc-dir$|library-path$")
# What IREE can take from a folder that may hold much else, such as the working folder.
_CODE_SUFFIXES = {".mlir", ".mlirbc", ".ll", ".bc", ".o", ".obj", ".a", ".lib", ".so", ".dll"}
_CODE_SUFFIXES |= {".dylib", ".elf", ".bin", ".wasm", ".spv", ".ptx", ".cubin", ".hsaco", ".co"}
_CODE_SUFFIXES |= {".metal", ".metallib", ".wgsl"}


class _Mention(NamedTuple):
    """A path in the value of `option`. It starts at `start` in the word at `position`."""

    option: str
    position: int
    start: int
    text: str


def named_files(flags: Iterable[str]) -> list[Path]:
    """The paths in the flags, which need not exist, and the files in each folder that is read."""
    flags = [*flags]
    folders = named_folders(flags)
    named = (Path(mention.text) for mention in _mentions(flags))
    return [*dict.fromkeys(file for path in named for file in folders.get(path, [path]))]


def named_folders(flags: Iterable[str]) -> dict[Path, list[Path]]:
    """Each folder that IREE reads, with the files that it may take from there."""
    found: dict[Path, list[Path]] = {}
    for option, _, _, text in _mentions(flags):
        if _READS_A_FOLDER.search(option) and os.path.isdir(text):  # noqa: PTH112
            files = _files_in(text, nested=option.endswith("-path"))
            takes_any = option.endswith("objects-from")
            kept = (file for file in files if takes_any or file.suffix in _CODE_SUFFIXES)
            found[Path(text)] = sorted({*found.get(Path(text), ()), *kept})
    return found


def with_paths(flags: Iterable[str], moved: Mapping[Path, str]) -> list[str]:
    """The flags, naming each of these files and folders by its new path."""
    words = [*flags]
    for _, index, start, text in reversed([*_mentions(words)]):
        if (new := moved.get(Path(text))) is not None:
            words[index] = words[index][:start] + new + words[index][start + len(text) :]
    return words


def named_paths(flags: Iterable[str]) -> list[Path]:
    """The files and the folders, as the flags name them."""
    return [*dict.fromkeys(Path(mention.text) for mention in _mentions(flags))]


def takes_a_path(flag: str) -> bool:
    return any(_mentions([flag]))


def _files_in(folder: str, *, nested: bool) -> Iterator[Path]:
    for parent, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if nested and not name.startswith(".")]
        yield from (Path(parent, name) for name in names)


def _mentions(flags: Iterable[str]) -> Iterator[_Mention]:
    option = ""
    for index, word in enumerate(flags):
        value = word
        if word.startswith("-"):  # Any other word is the value of the flag before it.
            option, _, value = word.lstrip("-").partition("=")
        values = [(option, len(word) - len(value), value)]
        if option.endswith("pass-pipeline"):
            values = [
                (one[1], one.start(one.lastindex or 0), one[one.lastindex or 0])
                for one in _PASS_OPTION.finditer(word, values[0][1])
            ]
        for name, start, text in values:
            if _may_be_a_path(name, text):
                for offset, path in _paths_in(text, keyed=bool(_KEYED.search(name))):
                    yield _Mention(name, index, start + offset, path)


def _may_be_a_path(option: str, value: str) -> bool:
    """Another release's compiler has options that we do not know, so those go by their looks."""
    if not value or option in known_flags.IREE_OPTIONS or option in known_flags.LLVM_OPTIONS:
        return False
    return bool(_TAKES_A_PATH.search(option) or _LOOKS_LIKE_A_PATH.search(value))


def _paths_in(value: str, *, keyed: bool) -> Iterator[tuple[int, str]]:
    """With their offsets. A value is one path, or else a list, `FILE@SYMBOL` or a command."""
    for pattern in (r".+", r"[^,]+", r"[^,@]+", r"[^,@=\s]+"):
        parts = []
        for part in re.finditer(pattern, value, re.DOTALL):
            skipped = part[0].find("=") + 1 if keyed else 0
            parts.append((part.start() + skipped, part[0][skipped:]))
        if any(os.path.exists(path) for _, path in parts):  # noqa: PTH110
            yield from ((start, path) for start, path in parts if path)
            return
    # Nothing is there yet, so this may be a file that the compile will write.
    skipped = value.find("=") + 1 if keyed else 0
    if value[skipped:]:
        yield skipped, value[skipped:]
