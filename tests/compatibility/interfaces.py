"""The facts of the other surfaces: magics, the command line, device files and the extension.

What cannot be listed through a public interface is tried, and is a fact if it has its effect.
"""

import contextlib
import json
import pkgutil
import re
import sys
import tempfile
import tomllib
import warnings
from pathlib import Path
from unittest import mock

import click
from click.testing import CliRunner
from IPython.core.interactiveshell import InteractiveShell
from traitlets.config import Config

import iree_insight as ii
from tests.compatibility.python_api import MATRIX, MODEL

ROOT = Path(ii.__file__).parents[1]


def _outcome(call, *arguments, **keywords):
    try:
        return call(*arguments, **keywords)
    except ii.InsightError as error:
        return error


def _counts(matrix):
    return matrix.ops.to_csv()


def magics():
    with tempfile.TemporaryDirectory() as folder:
        config = Config({"HistoryManager": {"enabled": False}})
        # A new shell installs its own `__main__`.
        script = sys.modules["__main__"]
        shell = InteractiveShell(config=config, ipython_dir=folder)
        sys.modules["__main__"] = script
        inherited = set(shell.magics_manager.magics["cell"])
        shell.run_line_magic("load_ext", "iree_insight")
    added = set(shell.magics_manager.magics["cell"]) - inherited
    yield from (f"magic %%{name} exists" for name in added)
    for name, cell, options in (
        ("iree_insight", MODEL, _MODEL_OPTIONS),
        ("matrix_remarks", MATRIX, _MATRIX_OPTIONS),
    ):
        for option, (line, has_effect) in options.items() if name in added else ():
            result = _outcome(shell.find_cell_magic(name), line, cell)
            with contextlib.suppress(AttributeError):  # An error has no frames.
                if has_effect(result):
                    yield f"magic %%{name} takes {option}"


def _same_as(**options):
    wanted = {"target": "x86_64-linux-gnu"} | options
    return lambda matrix: _counts(matrix) == _counts(ii.matrix_remarks(MATRIX, **wanted))


_VMVX = "--iree-hal-target-device=named=local --iree-hal-local-target-device-backends=vmvx"
_X86 = "--target x86_64-linux-gnu"
_MODEL_OPTIONS = {
    "--function": ("--function dynamic", lambda a: a.function == "dynamic"),
    "--at": ("--function=dynamic --at arg0_dim0=7", lambda a: a.dims == {"arg0_dim0": 7}),
    "--device": ("--device cortex-a76", lambda a: a.device.get("TARGET_CPU") == "cortex-a76"),
    "compiler flags": (_VMVX, lambda a: "named" in set(a.devices.device)),
    "compiler flags after --": (f"-- {_VMVX}", lambda a: "named" in set(a.devices.device)),
}
_MATRIX_OPTIONS = {
    "--target": ("--target x86_64-linux-gnu:x86-64-v4", lambda m: m.vector_width in (256, 512)),
    "--vector-width": (f"{_X86} --vector-width 2048", lambda m: m.vector_width == 2048),
    "--device": ("--device cortex-a76", lambda m: m.vector_width == 128),
    "--contract on": (f"{_X86} --contract on", _same_as(contract=True)),
    "--contract off": (f"{_X86} --contract off", _same_as(contract=False)),
    "--layout": (f"{_X86} --layout row-major", _same_as(layout="row-major")),
    "--clang": ("--clang absent-clang", lambda error: _is_about_a_program(error)),
    "compiler flags": (f"{_X86} -Dfloat=double", _same_as(flags="-Dfloat=double")),
    "compiler flags after --": (f"{_X86} -- -Dfloat=double", _same_as(flags="-Dfloat=double")),
}


def _is_about_a_program(error):
    return str(error) == str(_outcome(ii.matrix_remarks, MATRIX, clang="absent-clang"))


def main():
    scripts = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]["scripts"]
    return pkgutil.resolve_name(scripts["iree-insight"])


def commands():
    group = main()
    with click.Context(group, **group.context_settings) as context:
        yield from _command("iree-insight", group, context)
        for name in group.list_commands(context):
            yield from _command(f"iree-insight {name}", group.get_command(context, name), context)
    if (ROOT / "iree_insight/__main__.py").exists():
        yield "command python -m iree_insight exists"


def _command(name, command, context):
    yield f"command {name} exists"
    parameters = [one.to_info_dict() for one in command.get_params(context)]
    arguments = [one for one in parameters if one["param_type_name"] == "argument"]
    options = [one for one in parameters if one["param_type_name"] == "option"]
    fixed = [one for one in arguments if one["nargs"] == 1]
    if not any(one["required"] for one in options):
        for count in range(sum(one["required"] for one in fixed), len(fixed) + 1):
            yield f"command {name} takes a call of {count} by position"
    if len(fixed) < len(arguments):
        yield f"command {name} takes further words"
    for one in options:
        for spelling in (*one["opts"], *one["secondary_opts"]):
            option = f"command {name} {spelling}"
            yield f"{option} {'is a flag' if one['is_flag'] else 'takes a value'}"
            yield from (f"{option} takes {choice}" for choice in one["type"].get("choices", ()))
            if one["multiple"]:
                yield f"{option} repeats"
            if one["default"]:
                yield f"{option} defaults to {one['default']}"


def _run(*words, **environment):
    return CliRunner().invoke(main(), [*map(str, words)], env=environment)


def exit_statuses(analysis):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        saved = analysis.save(folder / "model.insight")
        (broken := folder / "broken.mlir").write_text("func.func @main( {", "utf-8")
        runs = {
            "success": _run("stats", saved),
            "a passed gate": _run("compare", saved, saved, "--max", "dispatches=+0"),
            "a failed gate": _run("compare", saved, saved, "--max", "dispatches=0"),
            "an unknown option": _run("stats", saved, "--unknown"),
            "a missing input": _run("stats", folder / "absent.mlir"),
            "a failed compile": _run("stats", broken),
        }
    with mock.patch.object(click.Command, "invoke", autospec=True, side_effect=_interrupt):
        runs["an interrupt"] = _run("cache")
    for event, run in runs.items():
        # click gives a crash the status 1 too.
        if isinstance(run.exception, SystemExit | None):
            yield f"exit status after {event} is {run.exit_code}"


def _interrupt(command, context):
    if context.parent:
        raise KeyboardInterrupt


def environment():
    with tempfile.TemporaryDirectory() as folder:
        cache = {"IREE_INSIGHT_CACHE": folder}
        (source := Path(folder, "model.mlir")).write_text(MODEL, "utf-8")
        hurried = _run("stats", source, **cache, IREE_INSIGHT_TIMEOUT="0.001")
        limited = _run("cache", **cache, IREE_INSIGHT_CACHE_LIMIT="321MiB")
        effects = {
            "IREE_INSIGHT_CACHE": folder in _run("cache", **cache).output,
            "IREE_INSIGHT_CACHE_LIMIT": "321" in limited.output.replace(folder, ""),
            "IREE_INSIGHT_TIMEOUT": hurried.exit_code == 2,
        }
    yield from (f"environment {name} has its effect" for name, works in effects.items() if works)
    yield from (f"environment {name} is documented" for name in _documented(r"IREE_INSIGHT_\w+"))


def _documented(pattern):
    manual = "".join(page.read_text("utf-8") for page in ROOT.glob("docs/**/*.md"))
    return set(re.findall(rf"`({pattern})`", manual))


def devices(analysis):
    """The manual gives the candidates. A description keeps a list only under an unknown key."""
    for key in _documented(r"[A-Z][A-Z0-9]*(?:_[A-Z0-9]+)+"):
        with warnings.catch_warnings(action="ignore"):
            refused = isinstance(_outcome(ii.DeviceDesc, **{key: [1, 2]}), ii.InsightError)
        if refused:
            yield f"device property {key} exists"
    for kind in _documented("[A-Z]+") | {"CPU", "GPU", "SPECIAL"}:
        if isinstance(_outcome(ii.DeviceDesc, 0, kind), ii.DeviceDesc):
            yield f"device type {kind} exists"
    for name in _documented("[a-z][a-z0-9-]+"):
        if not isinstance(_outcome(analysis.estimate, name), ii.InsightError):
            yield f"device preset {name} exists"


def extension():
    manifest = json.loads((ROOT / "js/vscode/package.json").read_text("utf-8"))
    given = manifest["contributes"]
    yield f"extension {manifest['publisher']}.{manifest['name']} exists"
    yield from (f"extension command {one['command']} exists" for one in given["commands"])
    for editor in given["customEditors"]:
        for selector in editor["selector"]:
            yield f"extension editor {editor['viewType']} opens {selector['filenamePattern']}"
    for schema in given["jsonValidation"]:
        yield from (f"extension schema checks {pattern}" for pattern in schema["fileMatch"])
    for name, setting in given["configuration"]["properties"].items():
        kinds = [setting["type"]] if isinstance(setting["type"], str) else setting["type"]
        for value in (*kinds, *map(json.dumps, setting.get("enum", ()))):
            yield f"extension setting {name} takes {value}"
        yield f"extension setting {name} defaults to {json.dumps(setting['default'])}"
