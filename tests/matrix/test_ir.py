"""LLVM IR, in the spelling of today and in that of LLVM 10, as text and as bitcode."""

import pytest

import iree_insight as ii
from iree_insight.comparisons.gate import judge, parse_limit
from tests.inputs import run
from tests.matrix import llvm
from tests.matrix.llvm import ARM, MATRIX, rows, unattributed

NEW = {
    "p12": "ptr",
    "p9": "ptr",
    "p4": "ptr",
    "p15": "ptr",
    "load": "@llvm.matrix.column.major.load.v9f64.i64(ptr %in, i64 5, i1 false, i32 3, i32 3)",
    "store": "@llvm.matrix.column.major.store.v9f64.i64("
    "<9 x double> %m, ptr %out, i64 %stride, i1 false, i32 3, i32 3)",
    "stride": "i64",
    "t12": "@llvm.matrix.transpose.v12f64",
    "t15": "@llvm.matrix.transpose.v15f64",
    "multiply": "@llvm.matrix.multiply.v4f64.v12f64.v12f64",
    "declarations": "",
}
OLD = {
    **{f"p{count}": f"<{count} x double>*" for count in (12, 9, 4, 15)},
    "load": "@llvm.matrix.columnwise.load(<9 x double>* %in, i32 5, i32 3, i32 3)",
    "store": "@llvm.matrix.columnwise.store("
    "<9 x double> %m, <9 x double>* %out, i32 %stride, i32 3, i32 3)",
    "stride": "i32",
    "t12": "@llvm.matrix.transpose",
    "t15": "@llvm.matrix.transpose.v15f64.v15f64",
    "multiply": "@llvm.matrix.multiply",
    "declarations": """
declare <9 x double> @llvm.matrix.columnwise.load(<9 x double>*, i32, i32, i32)
declare void @llvm.matrix.columnwise.store(<9 x double>, <9 x double>*, i32, i32, i32)
declare <12 x double> @llvm.matrix.transpose(<12 x double>, i32, i32)
declare <15 x double> @llvm.matrix.transpose.v15f64.v15f64(<15 x double>, i32, i32)
declare <4 x double> @llvm.matrix.multiply(<12 x double>, <12 x double>, i32, i32, i32)
""",
}
PROGRAM = """
define void @flip({p12} %in, {p12} %out) {{
  %m = load <12 x double>, {p12} %in
  %t = call <12 x double> {t12}(<12 x double> %m, i32 2, i32 6)
  store <12 x double> %t, {p12} %out
  ret void
}}
define void @product({p12} %left, {p12} %right, {p4} %out) {{
  %l = load <12 x double>, {p12} %left
  %r = load <12 x double>, {p12} %right
  %p = call <4 x double> {multiply}(<12 x double> %l, <12 x double> %r, i32 2, i32 6, i32 2)
  store <4 x double> %p, {p4} %out
  ret void
}}
define void @gather({p9} %in, {p9} %out) {{
  %m = call <9 x double> {load}
  store <9 x double> %m, {p9} %out
  ret void
}}
define void @copy({p9} %in, {p9} %out, {stride} %stride) {{
  %m = call <9 x double> {load}
  call void {store}
  ret void
}}
define void @twice({p9} %in, {p9} %out) {{
  %m = call <9 x double> {load}
  %sum = fadd <9 x double> %m, %m
  %product = fmul <9 x double> %sum, %m
  store <9 x double> %product, {p9} %out
  ret void
}}
define void @pair({p9} %in, {p9} %out, {p12} %other) {{
  %m = call <9 x double> {load}
  store <9 x double> %m, {p9} %out
  %o = load <12 x double>, {p12} %other
  %t = call <12 x double> {t12}(<12 x double> %o, i32 2, i32 6)
  store <12 x double> %t, {p12} %other
  ret void
}}
define void @spill({p15} %in) {{
  %slot = alloca <15 x double>
  %m = load <15 x double>, {p15} %in
  %t = call <15 x double> {t15}(<15 x double> %m, i32 5, i32 3)
  store <15 x double> %t, {p15} %slot
  ret void
}}
{declarations}"""
EXPECTED = [
    ["flip", 6, 6, 24],
    ["product", 2, 12, 22],
    ["gather", 6, 6, 0],
    ["copy", 6, 6, 0],
    ["twice", 6, 6, 12],
    ["pair", 6, 6, 0],
    ["pair", 6, 6, 24],
    ["spill", 10, 9, 30],
]
NAMED = ["function", *llvm.COUNTS]


@pytest.mark.parametrize("spelling", [NEW, OLD], ids=["new", "old"])
def test_both_spellings_give_the_known_counts(spelling):
    m = ii.matrix_remarks(PROGRAM.format(**spelling), target=ARM)
    assert rows(m.expressions, NAMED) == EXPECTED
    assert m.expressions[["file", "line", "column"]].isna().all(axis=None)
    assert unattributed(m) == set()

    ops = m.ops.merge(m.expressions[["expression_id", "function"]])
    loads = ops[(ops.function == "twice") & (ops.op == "column.major.load")]
    assert rows(loads, ["reused", "loads"]) == [[False, 6], [True, 0], [True, 0]]
    assert rows(ops[ops.op == "stack addr"], ["function", "name"]) == [["spill", "slot"]]


def test_the_counts_are_those_of_opt(tmp_path):
    (tmp_path / "new.ll").write_text(PROGRAM.format(**NEW))
    records = tmp_path / "new.opt.yaml"
    options = ["-passes=lower-matrix-intrinsics", f"-pass-remarks-output={records}"]
    run("opt-22", f"-mtriple={ARM}", *options, "-disable-output", tmp_path / "new.ll")
    assert [[row[0], *row[3:6]] for row in llvm.remarks(records)] == EXPECTED


@pytest.mark.parametrize("name", ["module.ll", "module.bc"])
def test_a_module_keeps_its_own_target_unless_another_is_named(tmp_path, name):
    path = tmp_path / name
    front_end = ["-O2", "-Xclang", "-fenable-matrix", "-g", "-emit-llvm", "-o", path]
    form = "-S" if name.endswith(".ll") else "-c"
    run("clang-22", f"--target={ARM}", *front_end, form, MATRIX / "kalman.c")
    m = ii.matrix_remarks(path)
    assert rows(m.expressions, ["line", "compute_ops"]) == [[7, 414], [11, 240]]
    assert m.expressions.file[0] == str(MATRIX / "kalman.c")
    for other in (m.at(vector_width=256), m.at(target="x86_64-linux-gnu:x86-64-v3")):
        assert other.expressions.compute_ops.tolist() == [276, 204]


def test_old_intrinsics_in_bitcode_are_renamed_too(tmp_path):
    (tmp_path / "old.ll").write_text(PROGRAM.format(**OLD))
    run("llvm-as-22", tmp_path / "old.ll", "-o", tmp_path / "old.bc")
    assert rows(ii.matrix_remarks(tmp_path / "old.bc", target=ARM).expressions, NAMED) == EXPECTED


def test_a_value_that_goes_round_a_loop_does_not_overflow_llvms_stack():
    m = ii.matrix_remarks(
        """
        declare void @"step {"(i32)
        declare i32 @personality(...)
        define void @"<b>power\\22"(ptr %p, i32 %n) personality ptr @personality {
        entry:
          %base = load <4 x float>, ptr %p
          br label %loop
        loop:
          %"so far" = phi <4 x float> [ %base, %entry ], [ %next, %check ]
          %next = call <4 x float> @llvm.matrix.multiply(
              <4 x float> %"so far", <4 x float> %base, i32 2, i32 2, i32 2)
          invoke void @"step {"(i32 %n) to label %check unwind label %failed
        check:
          switch i32 %n, label %loop [ i32 0, label %done  i32 1, label %done ]
        failed:
          %cause = landingpad { ptr, i32 } cleanup
          resume { ptr, i32 } %cause
        done:
          store <4 x float> %next, ptr %p
          ret void
        }""",
        target=ARM,
    )
    # Two columns in one register each; two multiplies and an add for each column.
    assert rows(m.functions, NAMED) == [['<b>power"', 2, 2, 6]]
    assert unattributed(m) == set()


def test_selects_bitcasts_and_cancelled_transposes_are_attributed():
    m = ii.matrix_remarks(
        """
        define void @mixed(ptr %p, ptr %q, i1 %which) {
          %a = load <6 x float>, ptr %p
          %t = call <6 x float> @llvm.matrix.transpose(<6 x float> %a, i32 2, i32 3)
          %size = call <6 x float> @llvm.fabs(<6 x float> %t)
          %minus = fneg <6 x float> %size
          %one = select i1 %which, <6 x float> %minus, <6 x float> zeroinitializer
          store <6 x float> %one, ptr %q
          ret void
        }
        define void @cancelled(ptr %p, ptr %q) {
          %a = load <6 x float>, ptr %p
          %b = load <6 x float>, ptr %q
          %sum = fsub <6 x float> %a, %b
          %t = call <6 x float> @llvm.matrix.transpose(<6 x float> %sum, i32 2, i32 3)
          %back = call <6 x float> @llvm.matrix.transpose(<6 x float> %t, i32 3, i32 2)
          store <6 x float> %back, ptr %q
          ret void
        }
        define void @bits(<6 x i32> %raw, ptr %q) {
          %a = bitcast <6 x i32> %raw to <6 x float>
          %t = call <6 x float> @llvm.matrix.transpose(<6 x float> %a, i32 2, i32 3)
          store <6 x float> %t, ptr %q
          ret void
        }""",
        target=ARM,
    )
    assert rows(m.expressions) == [[2, 3, 12 + 3 * 2], [3, 6, 3], [2, 0, 12 + 3]]
    assert unattributed(m) == set()
    assert m.ops[m.ops.compute_ops > 0]["shape"].notna().all()


def test_a_tree_that_would_hang_llvm_is_left_out_and_named():
    squarings = "".join(
        f"%v{n + 1} = call <4 x float> @llvm.matrix.multiply("
        f"<4 x float> %v{n}, <4 x float> %v{n}, i32 2, i32 2, i32 2)\n"
        for n in range(40)
    )
    huge = f"define <4 x float> @huge(<4 x float> %v0) {{\n{squarings}ret <4 x float> %v40\n}}"
    m = ii.matrix_remarks(huge + PROGRAM.format(**NEW), target=ARM)
    assert rows(m.expressions, NAMED) == EXPECTED
    assert "huge is left out" in m.notes[0]
    assert "50,000 nodes" in m.notes[0]
    verdict = judge(ii.compare(m, m)._difference, parse_limit("compute_ops=100000"))
    assert (verdict.passed, "huge is left out" in verdict.message) == (False, True)


@pytest.mark.parametrize(
    ("body", "message", "line"),
    [
        ("  ret void\n  %x = nonsense\n", "bad.ll:3:8: error: expected instruction opcode", 3),
        (
            "  call <4 x i8> @llvm.matrix.transpose(<4 x i8> %m, i32 3, i32 3)\n  ret void\n",
            "does not fit in the returned vector",
            None,
        ),
    ],
)
def test_bad_ir_gets_llvms_message(tmp_path, body, message, line):
    (tmp_path / "bad.ll").write_text(f"define void @f(<4 x i8> %m) {{\n{body}}}\n")
    with pytest.raises(ii.InsightError, match=message) as caught:
        ii.matrix_remarks(tmp_path / "bad.ll")
    assert caught.value.line == line
