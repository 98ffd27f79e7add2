"""The user's clang flags. A build's own are accepted, but not those that change the output."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from iree_insight.errors import InsightError

_DROPPED = {"-c", "-S", "-E", "-emit-llvm", "-fsyntax-only", "-fenable-matrix", "-save-temps"}
_DROPPED |= {"-M", "-MM", "-MD", "-MMD", "-MP"}
_DROPPED_WITH_VALUE = {"-o", "-MF", "-MT", "-MQ"}
_DROPPED_PREFIXES = ("-Rpass", "-fsave-optimization-record", "-foptimization-record", "-flto")
_JOINED = {"-target": "--target=", "-x": "-x", "-I": "-I", "-iquote": "-iquote"}


def cleaned(flags: Sequence[str]) -> tuple[str, ...]:
    """The flags with output flags dropped, and spellings unified."""
    kept = []
    words = iter(flags)
    for word in words:
        if word in _DROPPED_WITH_VALUE:
            next(words, None)
        elif word in ("-mllvm", "-Xclang"):
            kept += [word, _value(word, words)]
        elif word.startswith("-mllvm="):
            kept += word.split("=", 1)
        elif word in _JOINED:
            kept.append(_JOINED[word] + _value(word, words))
        elif word not in _DROPPED and not word.startswith(_DROPPED_PREFIXES):
            kept.append(word)
    return tuple(kept)


def _value(flag: str, words: Iterator[str]) -> str:
    if (value := next(words, None)) is None:
        raise InsightError(f"The flag {flag} needs a value.")
    return value


def llvm_options(flags: Sequence[str]) -> list[str]:
    """What the flags tell LLVM's passes, as `-mllvm` would."""
    options = []
    for before, word in zip(["", *flags], flags, strict=False):
        if before == "-mllvm":
            options.append(word)
        elif word.startswith("-fmatrix-memory-layout="):
            options.append("-matrix-default-layout=" + word.partition("=")[2])
    return options


def machine_flags(flags: Sequence[str]) -> list[str]:
    """Those that describe the processor, such as `-march=` and `-mavx2`."""
    pairs = zip(["", *flags], flags, strict=False)
    return [
        word
        for before, word in pairs
        if word.startswith("-m") and word != "-mllvm" and before not in ("-mllvm", "-Xclang")
    ]


def include_folders(flags: Sequence[str]) -> list[Path]:
    prefixes = ("-I", "-iquote", "-isystem", "-idirafter")
    return [
        Path(flag.removeprefix(prefix) or after)
        for flag, after in zip(flags, [*flags[1:], ""], strict=False)
        for prefix in prefixes
        if flag.startswith(prefix)
    ]
