"""Which flags may run when they come from a saved file or a dashboard's state.

A compiler's flag can overwrite any file or start any program, and a stranger may have written the
file. So a stored flag runs only if `known_flags.py` lists it, or if the user gives it again.
"""

import contextlib
import re
import shlex
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from itertools import chain

from iree_insight.errors import InsightError
from iree_insight.toolchain import known_flags
from iree_insight.toolchain.flags import DRIVER_DEFAULTS, flag_name, grouped
from iree_insight.toolchain.llvm.arguments import cleaned

Option = tuple[str, ...]
"""A flag, with the words after it that are its value."""

# No quotes, spaces or shell syntax, since IREE builds a linker's command line from some values.
_PLAIN_VALUE = re.compile(r"[\w.,:=+@\[\]-]*", re.ASCII)
_PIPELINE = "iree-preprocessing-pass-pipeline"
_READS_WEIGHTS = "iree-parameter-import"
_ANCHORS = {"builtin.module", "func.func", "util.func", "util.initializer", "any"}
_PASS_OPTIONS = re.compile(r"\{[\w\s.,=+\[\]-]*\}", re.ASCII)
_NOT_A_SETTING = re.compile(r"path|file|pipeline")

# clang reads a value that starts with `@` as a file of further flags, even a joined one.
_CLANG_NAME = r"[\w+][\w.,:=+-]*"
_CLANG_WORD = re.compile(
    r"-O(\d|s|z|g|fast)?|-g(\d|gdb\d?|lldb|dwarf(-\d)?|line-tables-only|(no-)?column-info)?"
    r"|-w|-W[\w+=-]*|-pedantic(-errors)?|-ansi|-pthread|-pipe|-Qunused-arguments"
    r"|-nostd(inc|inc\+\+|libinc|lib)|-nobuiltininc|-nogpu(lib|inc)|-fno-builtin-\w+"
    r"|-m(no-)?(sse|avx|amx)[\w.-]*|-x(c|c\+\+|c-header|c\+\+-header|ir)"
    rf"|(--?std|--?stdlib|--target)={_CLANG_NAME}"
    r"|(-[DUI]|-iquote|-isystem|-idirafter|--sysroot=|-f(file|debug|macro)-prefix-map=)[^@].*",
    re.ASCII | re.DOTALL,
)
_CLANG_SWITCH = re.compile(rf"-([fm])(?:no-)?([\w-]+)(?:={_CLANG_NAME})?", re.ASCII)
# The word after one of these is a macro, or a header or a folder that is only read.
_CLANG_READS = {"-D", "-U", "-isystem", "-idirafter", "-isysroot", "--sysroot"}
_CLANG_READS |= {"-include", "-imacros"}
_MACHINE = ("--target=", "-m", "-nogpulib")
_CLANG_FORWARDS = {
    "-mllvm": known_flags.LLVM_OPTIONS,
    "-Xclang": known_flags.CLANG_FRONT_END_OPTIONS,
}


@dataclass
class _Given:
    words: tuple[str, ...]
    stored: set[str] = field(default_factory=set)


_given: ContextVar[_Given | None] = ContextVar("given", default=None)


@contextlib.contextmanager
def given_again(flags: Sequence[str], file: object) -> Iterator[None]:
    """While `file` is opened in this block, its flags may run if they are among `flags`."""
    given = _Given(tuple(flags))
    token = _given.set(given)
    try:
        yield
    finally:
        _given.reset(token)
    if others := [word for word in flags if word not in given.stored]:
        raise InsightError(
            f"{file} is compiled already, so flags cannot change it. Only its own flags can be "
            f"given again, and it does not have {shlex.join(others)}."
        )


def refused_for_iree(*stored: Sequence[str]) -> str | None:
    """Those in these lists of `iree-compile` flags that may not run, as a shell would take them."""
    options = [option for flags in stored for option in grouped(flags)]
    unknown = [option for option in options if not _shapes_iree(option)]
    return _not_given(unknown, grouped, chain(*stored))


def refused_for_clang(flags: Sequence[str], machine: Sequence[str]) -> str | None:
    """Likewise of the user's flags for clang, and of those that describe a module's machine."""
    unknown = [option for option in _clang_options(flags) if not _shapes_clang(option)]
    unknown += [
        (flag,) for flag in machine if not (flag.startswith(_MACHINE) and _shapes_clang((flag,)))
    ]
    return _not_given(unknown, _clang_options, flags)


def refusal(refused: str) -> InsightError:
    return InsightError(
        f"This would compile with {refused[:2000]}, from a saved file. A stored flag runs only if "
        "it is known to do no more than shape the compile, since others can run a program or "
        "overwrite a file. If you trust it, give it again: load(path, flags=[...]), or after `--` "
        "on the command line."
    )


def _not_given(
    unknown: Iterable[Option],
    options_of: Callable[[Sequence[str]], list[Option]],
    stored: Iterable[str],
) -> str | None:
    given = _given.get() or _Given(())
    trusted = options_of(given.words)
    options = dict.fromkeys(unknown)
    given.stored.update(stored, *options)
    return shlex.join(chain(*(option for option in options if option not in trusted))) or None


def _shapes_iree(option: Option) -> bool:
    flag, *rest = option
    _, joined, value = flag.partition("=")
    if not flag.startswith("-") or len(rest) > (0 if joined else 1):
        return False
    if rest and (value := rest[0]).startswith("@"):
        return False
    if DRIVER_DEFAULTS.fullmatch(flag):
        return not rest
    name = flag_name(flag)
    if name == _PIPELINE:
        return bool(joined or rest) and _runs_known_passes(value)
    if name == _READS_WEIGHTS:
        return bool(value)
    is_known = name in known_flags.IREE_OPTIONS or name in known_flags.LLVM_OPTIONS
    return is_known and bool(_PLAIN_VALUE.fullmatch(value))


def _runs_known_passes(pipeline: str) -> bool:
    """Options that are quoted or nested stay in the text, where they match no pass's name."""
    if any(map(_NOT_A_SETTING.search, _PASS_OPTIONS.findall(pipeline))):
        return False
    names = re.findall(r"[^\s(),]+", _PASS_OPTIONS.sub(" ", pipeline))
    return all(name in known_flags.PASSES or name in _ANCHORS for name in names)


def _clang_options(flags: Sequence[str]) -> list[Option]:
    """As clang would be given them, so without the output flags of a build."""
    try:
        words = iter(cleaned(flags))
    except InsightError:
        return [tuple(flags)]
    options: list[Option] = []
    for word in words:
        if word in _CLANG_READS or word in _CLANG_FORWARDS:
            options.append((word, next(words, "")))
        else:
            options.append((word,))
    # A forwarded option's value is forwarded too, as in `-Xclang -load -Xclang FILE`.
    whole: list[Option] = []
    for option in options:
        is_forwarded = bool(whole) and option[0] == whole[-1][0] and option[0] in _CLANG_FORWARDS
        if whole and not option[is_forwarded].startswith(("-", "@")):
            whole[-1] += option
        else:
            whole.append(option)
    return whole


def _shapes_clang(option: Option) -> bool:
    match option:
        case (flag,):
            switch = _CLANG_SWITCH.fullmatch(flag)
            if switch and switch[1] + switch[2] in known_flags.CLANG_OPTIONS:
                return True
            return bool(_CLANG_WORD.fullmatch(flag))
        case (flag, value) if flag in _CLANG_READS:
            return bool(value) and not value.startswith(("@", "-"))
        case (flag, inner) if flag in _CLANG_FORWARDS:
            is_plain = re.fullmatch(rf"--?[\w-]+(={_CLANG_NAME})?", inner, re.ASCII)
            return bool(is_plain) and flag_name(inner) in _CLANG_FORWARDS[flag]
        case ("-mllvm", inner, "-mllvm", value):
            return _shapes_clang(("-mllvm", f"{inner}={value}"))
    return False
