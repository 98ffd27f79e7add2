"""What a first compile keeps, so that code generation need not run the front end again."""

from msgspec import Raw, Struct


class Checkpoint(Struct, frozen=True):
    """MLIR bytecode: the executables at `flow`, and the module at `stream` with no weights."""

    dispatches: bytes
    module: bytes


class Reading(Struct, frozen=True):
    """A packed `Program`, and the checkpoint of its compile if there is one."""

    program: Raw
    checkpoint: Checkpoint | None = None
