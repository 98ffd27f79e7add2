"""Rules about what the module stores, and what start-up makes from it."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from iree_insight.device.flags import has_data_tiling
from iree_insight.experiment import catalogue
from iree_insight.findings.finding import Case, Finding
from iree_insight.frames import bridge
from iree_insight.frames.constants import constant_index, growth, is_rearranged
from iree_insight.frames.summary import amounts
from iree_insight.interpret import work
from iree_insight.interpret.process_memory import highest
from iree_insight.model.invocation import Invocation
from iree_insight.program.schema import Expression
from iree_insight.units import format_bytes, plural

_LEAST_BYTES = 1024
_LEAST_SHARE = 0.01


def widened_constants(invocation: Invocation) -> Finding | None:
    program, moves = invocation.program, _moves(invocation, "widened")
    if not _matters(invocation, sum(move.bytes for move in moves)):
        return None
    types: Counter[str] = Counter()
    for move in moves:
        given, stored = program.weights[move.weight or 0], program.constants[move.constant or 0]
        types[f"from {given.type.dtype} to {stored.type and stored.type.dtype}"] += move.bytes
    how = " and ".join(text for text, _ in types.most_common(3))
    what = f"widened {plural(len(moves), 'weight')} {how}"
    return _grown(invocation, "Widened constants", what, moves)


def broadcast_constants(invocation: Invocation) -> Finding | None:
    moves = _moves(invocation, "broadcast")
    if not _matters(invocation, sum(move.bytes for move in moves)):
        return None
    what = f"broadcast or unpacked {plural(len(moves), 'weight')} to a larger shape"
    return _grown(invocation, "Broadcast constants", what, moves)


def weights_stored_twice(invocation: Invocation) -> Finding | None:
    program, moves = invocation.program, _moves(invocation, "kept twice")
    cases = {move.constant: _case(invocation, move) for move in moves}
    equal = defaultdict(list)
    for index, constant in enumerate(program.constants):
        if constant.kind == "embedded" and constant.digest and constant.bytes:
            equal[None if constant.mutable else constant.digest].append(index)
    for index in (index for digest, same in equal.items() if digest for index in same[1:]):
        constant, name = (
            program.constants[index],
            constant_index(invocation.program).constant_names[index],
        )
        cases.setdefault(index, Case(name, constant.origin, constant.bytes))
    tied = _transposed_in_the_model(invocation)
    cases = tied | cases
    if not _matters(invocation, size := sum(case.bytes or 0 for case in cases.values())):
        return None
    hoisted = _hoisted(invocation, moves)
    if free := _reading_as_stored(hoisted):
        free += catalogue.linked_kernels_for(program)
    return Finding(
        "Weights stored twice",
        f"The module stores {plural(len(cases), 'weight')} twice, in another shape, layout or "
        f"type, which adds {format_bytes(size)}",
        "The model itself holds a table both plain and transposed. Keep one, and let the matmul "
        "read it as it is, as Gemm does with transB. An export without constant folding keeps one."
        if tied
        else "Have every use read the same tensor, in one shape, layout and type.",
        list(cases.values()),
        size,
        candidates=[*free, catalogue.NO_HOISTING] if hoisted else [],
    )


def _transposed_in_the_model(invocation: Invocation) -> dict[int | None, Case]:
    """By constant, each stored weight whose transpose is another stored weight."""
    program, index = invocation.program, constant_index(invocation.program)
    stored = {
        weight: position
        for position, constant in enumerate(program.constants)
        if constant.kind == "embedded" and (weight := index.weight_of(constant)) is not None
    }
    return {
        at: Case(index.constant_names[at], table.origin, program.constants[at].bytes)
        for number, at in stored.items()
        if (table := program.weights[number]).transpose_of in stored
    }


def _reading_as_stored(made: Iterable[Expression]) -> list[catalogue.Suggestion]:
    """A matmul that reads a table as it is stored needs no copy, and adds no work to a call."""
    transposes = any(is_rearranged(one) and "transpose" in " ".join(one.ops) for one in made)
    return [catalogue.TRANSPOSES] if transposes else []


def startup_constants(invocation: Invocation) -> Finding | None:
    left = _left_for_startup(invocation, parameters=False)
    size = work.total(made.bytes for made in left.values())
    if not left or (size is not None and not _matters(invocation, size)):
        return None
    reason = max(left.values(), key=lambda made: made.bytes or 0).reason
    proposed = [catalogue.CONST_EVAL, *_without_startup(left)]
    if has_data_tiling(invocation.program.provenance.flags):
        # Early tiling folds only what IREE's evaluator takes, and sub-byte types are in doubt.
        whole = all((one.type.bits or 8) >= 8 for made in left.values() for one in made.inputs)
        proposed.insert(1 if whole else len(proposed), catalogue.EARLY_TILING)
    return Finding(
        "Constant work at start-up",
        f"Start-up computes {plural(len(left), 'constant')}{_taking(size)}"
        + (
            f"; {'the largest' if len(left) > 1 else 'it'} is left because {reason}"
            if reason
            else ""
        ),
        "Store the results in the model.",
        [Case(name, made.origin, made.bytes) for name, made in left.items()],
        size,
        candidates=proposed,
    )


def copied_parameters(invocation: Invocation) -> Finding | None:
    left = _left_for_startup(invocation, parameters=True)
    size = work.total(made.bytes for made in left.values())
    if not left or (size is not None and not _matters(invocation, size)):
        return None
    free = _reading_as_stored(left.values())
    encoder = [] if _has_encoder(invocation) else [catalogue.ENCODER]
    return Finding(
        "Parameters copied at start-up",
        f"Start-up makes {plural(len(left), 'copy')} of parameters in another layout or type"
        f"{_taking(size)}{_startup_need(invocation)}",
        "Store them in the archive as the kernels read them.",
        [Case(name, made.origin, made.bytes) for name, made in left.items()],
        size,
        candidates=[*free, *encoder, *_without_startup(left)],
    )


def _matters(invocation: Invocation, size: int) -> bool:
    held = (
        amounts(invocation.execution)["constant_bytes"].least
        + amounts(invocation.execution)["parameter_bytes"].least
    )
    return size >= max(_LEAST_BYTES, _LEAST_SHARE * held)


def _moves(invocation: Invocation, step: str) -> list[bridge.Move]:
    moves = bridge.moves(constant_index(invocation.program))
    return [move for move in moves if move.step == step and move.bytes > 0]


def _case(invocation: Invocation, move: bridge.Move) -> Case:
    program = invocation.program
    stored = program.constants[move.constant or 0]
    made = None if stored.expression is None else program.expressions[stored.expression]
    origin = (made.origin if made else 0) or stored.origin
    return Case(move.name, origin or program.weights[move.weight or 0].origin, move.bytes)


def _hoisted(invocation: Invocation, moves: Sequence[bridge.Move]) -> list[Expression]:
    """No flag reaches a model's own initializer, or what MLIR's folders did before const-eval."""
    indices = (invocation.program.constants[move.constant or 0].expression for move in moves)
    made = (invocation.program.expressions[index] for index in indices if index is not None)
    return [one for one in made if _is_hoisted(one)]


def _is_hoisted(made: Expression) -> bool:
    return made.symbol.startswith("__hoisted")


def _grown(invocation: Invocation, title: str, what: str, moves: Sequence[bridge.Move]) -> Finding:
    size = sum(move.bytes for move in moves)
    least = min((growth(made) or 0 for made in _hoisted(invocation, moves)), default=None)
    limits = [] if least is None else [_LEAST_BYTES if least > _LEAST_BYTES else 0]
    return Finding(
        title,
        f"{'The compiler' if least is None else 'Const-eval'} {what}, "
        f"which adds {format_bytes(size)} to the module{_net_growth(invocation, size)}",
        "In the model, convert or expand these weights inside the op that uses them.",
        [_case(invocation, move) for move in moves],
        size,
        candidates=[catalogue.growth_limit(limit) for limit in limits],
    )


def _net_growth(invocation: Invocation, size: int) -> str:
    """The bridge's other steps change the module too, so its growth is not that of one step."""
    net = sum(move.bytes for move in bridge.moves(constant_index(invocation.program)))
    if format_bytes(net) == format_bytes(size):
        return ""
    than = f"{format_bytes(abs(net))} {'larger' if net >= 0 else 'smaller'} than the weights"
    return f"; with the compiler's other changes, its constants are {than}"


def _left_for_startup(invocation: Invocation, *, parameters: bool) -> dict[str, Expression]:
    """By name, what start-up evaluates: the expressions that read a parameter, or the rest."""
    program, reads_parameter = invocation.program, list[bool]()
    for made in program.expressions:  # An expression reads only earlier ones.
        reads_parameter.append(
            any(
                (one.weight is not None and program.weights[one.weight].parameter)
                or (one.expression is not None and reads_parameter[one.expression])
                for one in made.inputs
            )
        )
    rows = zip(
        constant_index(invocation.program).expression_names,
        program.expressions,
        reads_parameter,
        strict=True,
    )
    left = {
        name: made
        for name, made, reads in rows
        if not (made.folded or made.splat) and reads == parameters
    }
    return _not_encoded(invocation, left) if _has_encoder(invocation) else left


def _has_encoder(invocation: Invocation) -> bool:
    return any(map(catalogue.names_the_encoder, invocation.program.provenance.flags))


def _not_encoded(invocation: Invocation, left: dict[str, Expression]) -> dict[str, Expression]:
    """The encoder takes work out of start-up, which then loads the result as a new parameter."""
    if amounts(invocation.execution)["init_dispatches"].value == 0:
        return {}
    constants = invocation.program.constants
    loaded = {one.origin for one in constants if one.kind == "parameter" and one.weight is None}
    return {name: made for name, made in left.items() if made.origin not in loaded}


def _without_startup(left: dict[str, Expression]) -> list[catalogue.Suggestion]:
    return [catalogue.NO_HOISTING] if any(map(_is_hoisted, left.values())) else []


def _taking(size: int | None) -> str:
    return "" if size is None else f", {format_bytes(size)} in all"


def _startup_need(invocation: Invocation) -> str:
    """A parameter is freed once its copy is made, so the cost is that both are alive at once."""
    phase, water = highest(invocation.execution)
    if phase != "init":
        return ""
    needed = format_bytes(water.amount.least)
    return f". With the parameters still alive beside them, start-up needs {needed}"
