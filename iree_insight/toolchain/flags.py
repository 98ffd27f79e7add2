"""The `iree-compile` flags of a compile: the user's, then ours for whatever they left open."""

import re
import shlex
import sys
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from iree_insight.errors import InsightError
from iree_insight.files import decode, real_path
from iree_insight.input_guard import note_input
from iree_insight.toolchain.flag_paths import named_files as named_files
from iree_insight.toolchain.flag_paths import takes_a_path

HOST_CPU_FLAG = "--iree-llvmcpu-target-cpu=host"
_DEVICE = "iree-hal-target-device"
_BACKENDS = "iree-hal-local-target-device-backends"
_LEGACY_BACKENDS = "iree-hal-target-backends"
_CPU_FLAGS = {f"iree-llvmcpu-target-{part}" for part in ("cpu", "cpu-features", "triple")}
_GPU_DEVICES = {
    "iree-rocm-target": "hip",
    "iree-hip-target": "hip",
    "iree-cuda-target": "cuda",
    "iree-vulkan-target": "vulkan",
}
_TARGET_FLAGS = {_DEVICE, _BACKENDS, _LEGACY_BACKENDS, *_CPU_FLAGS, *_GPU_DEVICES}
_STATISTICS_FILE = "iree-scheduling-dump-statistics-file"
_OURS_TO_SET = {"o", "compile-to", "compile-from", "output-format", "split-input-file"}
# The options of the `iree-compile` program, which its library lacks, and what to do instead.
_DRIVER_OPTIONS = {
    "verify": "the IR is always verified",
    "compile-mode": "only a whole program can be analysed",
    "dump-compilation-phases-to": "run iree-compile for the dumps, or see `history()` and `ir()`",
    **dict.fromkeys(("emit-mlir-bytecode", "emit-mlir-bytecode-version"), "no IR is written"),
    **dict.fromkeys(("remarks-filter", "remarks-output-file"), "run iree-compile for its remarks"),
    **dict.fromkeys(
        (
            *("iree-hal-list-target-backends", "iree-list-plugins", "version"),
            *("h", "help", "help-hidden", "help-list", "help-list-hidden"),
        ),
        "it compiles nothing, so give it to iree-compile",
    ),
}
DRIVER_DEFAULTS = re.compile(r"--?(verify(=(true|True|TRUE|1))?|compile-mode=std)")
# LLVM's rule for an `@FILE`: a backslash escapes the next character, in either kind of quote too.
_FILE_WORD = re.compile(r"""(?:\\.|"(?:\\.|[^"\\])*"?|'(?:\\.|[^'\\])*'?|[^\s"'])+""", re.DOTALL)
_FILE_QUOTING = re.compile(r"""\\(.)|"((?:\\.|[^"\\])*)"?|'((?:\\.|[^'\\])*)'?""", re.DOTALL)


def split_words(text: str) -> list[str]:
    """As a shell would split it. On Windows a backslash is part of a path, and escapes nothing."""
    lexer = shlex.shlex(text, posix=True)
    lexer.whitespace_split, lexer.commenters = True, ""
    if sys.platform == "win32":
        lexer.escape = ""
    return list(lexer)


def split_flags(flags: str | Iterable[str]) -> tuple[str, ...]:
    """Flags as a tuple, with each `@FILE` read now. One string is split as a shell would."""
    try:
        found = tuple(split_words(flags) if isinstance(flags, str) else flags)
    except (TypeError, ValueError) as error:
        raise InsightError(f"flags must be a list of strings: {error}.") from None
    for flag in found:
        if not isinstance(flag, str):
            raise InsightError(f"flags must be a list of strings, and {flag!r} is not one.")
    return expanded(found)


def expanded(flags: Iterable[str], within: tuple[Path, ...] = ()) -> tuple[str, ...]:
    """Each `@FILE` replaced by its words. As for LLVM, all names are from the working folder."""
    words: list[str] = []
    for flag in flags:
        if not flag.startswith("@"):
            words.append(flag)
            continue
        try:
            file = real_path(Path(flag[1:]))
            text = decode(file.read_bytes())
        except (OSError, ValueError) as error:
            cause = str(getattr(error, "strerror", error)).lower()
            raise InsightError(f"Cannot read the flags in {flag[1:200]}: {cause}.") from None
        note_input(file)
        if file in within:
            raise InsightError(f"The flags in {flag[1:]} name that same file again.")
        words += expanded(_words_of_file(text), (*within, file))
    return tuple(words)


def _words_of_file(text: str) -> list[str]:
    def unquoted(part: re.Match[str]) -> str:
        return part[1] or re.sub(r"(?s)\\(.)", r"\1", part[2] or part[3] or "")

    if sys.platform == "win32":
        text = re.sub(r'\\(?!")', r"\\\\", text)
    words = (_FILE_QUOTING.sub(unquoted, word) for word in _FILE_WORD.findall(text))
    return [word for word in words if word.strip()]


def flag_name(flag: str) -> str:
    return flag.lstrip("-").partition("=")[0]


def grouped(flags: Sequence[str]) -> list[tuple[str, ...]]:
    """Each flag with the words after it that are its value."""
    groups: list[tuple[str, ...]] = []
    for word in flags:
        if word.startswith("-") or not groups:
            groups.append((word,))
        else:
            groups[-1] += (word,)
    return groups


def is_about_the_target(flag: str) -> bool:
    return flag_name(flag) in _TARGET_FLAGS or "-target-" in flag_name(flag)


def merged(old: Sequence[str], new: Sequence[str]) -> tuple[str, ...]:
    """`old` without the flags that `new` sets again, then `new`."""
    replaced = {flag_name(flag) for flag in new if flag.startswith("-")}
    kept: list[str] = []
    dropping = False
    for word in old:
        if word.startswith("-"):  # Any other word is the value of the flag before it.
            dropping = flag_name(word) in replaced
        if not dropping:
            kept.append(word)
    return (*kept, *new)


def complete(user: Sequence[str], device: Sequence[str] = ()) -> tuple[str, ...]:
    """All flags of the compile. The user's win over the device's, which win over the host's."""
    user = [flag for flag in user if not DRIVER_DEFAULTS.fullmatch(flag)]
    named = {flag_name(flag) for flag in user if flag.startswith("-")}
    if refused := named & _DRIVER_OPTIONS.keys():
        raise InsightError(f"Leave out --{min(refused)}: {_DRIVER_OPTIONS[min(refused)]}.")
    if refused := named & _OURS_TO_SET:
        raise InsightError(f"Leave out the flag {min(refused)!r}: iree-insight sets it itself.")
    if _STATISTICS_FILE in named:
        raise InsightError(
            f"Leave out --{_STATISTICS_FILE}: `stats --stock FORMAT` prints that text."
        )
    overruled = named | (_TARGET_FLAGS if named & _TARGET_FLAGS else set())
    given = [*(flag for flag in device if flag_name(flag) not in overruled), *user]
    return (*_target(given), *given)


def _target(flags: Sequence[str]) -> list[str]:
    named = {flag_name(flag) for flag in flags}
    if _LEGACY_BACKENDS in named:
        return []
    backend = [] if _BACKENDS in named else [f"--{_BACKENDS}=llvm-cpu"]
    if _DEVICE in named:
        return backend if any(re.search(r"(^|=)local\b", flag) for flag in flags) else []
    for flag, device in _GPU_DEVICES.items():
        if flag in named:
            return [f"--{_DEVICE}={device}"]
    host = [] if named & _TARGET_FLAGS else [HOST_CPU_FLAG]
    return [f"--{_DEVICE}=local", *backend, *host]


def write_configurations(configurations: Mapping[str, str], folder: Path) -> list[str]:
    """Write each executable to a file in the folder, and return the flags that substitute them.

    The flags name the files as the folder is given, so they are relative if it is.
    """
    flags, taken = [], set[str]()
    for name, text in configurations.items():
        stem = re.sub(r"[^A-Za-z0-9_]", "_", name)
        while stem.lower() in taken:  # Some file systems ignore case.
            stem += "_"
        taken.add(stem.lower())
        path = folder / f"{stem}.mlir"
        path.write_text(text, "utf-8")
        flags.append(f"--iree-hal-substitute-executable-configuration={name}={path.as_posix()}")
    return flags


def with_file(flag: str, old: str, new: str) -> str:
    """The flag, naming the file `new` wherever it named `old`. The file need not be here."""
    if flag.startswith("-") and not takes_a_path(flag):
        return flag
    return re.sub(rf"(?<![^=,@{{(\s])(\./)?{re.escape(old)}(?![^=,@}})\s])", lambda _: new, flag)
