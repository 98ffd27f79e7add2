"""Files that a release wrote keep opening, whole, and give what they gave then."""

import json
import zipfile

import pytest

import iree_insight as ii
from iree_insight.tuning.database import Database, Setting, lines_of
from tests.compatibility import records, schema
from tests.compatibility.frames import differences
from tests.compatibility.schema import SAMPLES, member

FILES = sorted(file for file in SAMPLES.iterdir() if file.is_file())
RESULTS = [file for file in FILES if file.suffix == ".insight"]


def name(path):
    return path.name


def lost(stored, again, where="body"):
    """The places where `again` lacks something that `stored` has. It may have more keys."""
    if isinstance(stored, dict) and isinstance(again, dict):
        for key, value in stored.items():
            place = f"{where}.{key}"
            yield from lost(value, again[key], place) if key in again else [place]
    elif isinstance(stored, list) and isinstance(again, list) and len(stored) == len(again):
        for index, pair in enumerate(zip(stored, again, strict=True)):
            yield from lost(*pair, f"{where}[{index}]")
    elif type(stored) is not type(again) or stored != again:
        yield where


def lost_by_saving(sample, tmp_path):
    again = ii.load(sample).save(tmp_path / "again.insight")
    assert member(again, "manifest")["kind"] == member(sample, "manifest")["kind"]
    return list(lost(member(sample, "body"), member(again, "body")))


@pytest.mark.parametrize("sample", FILES, ids=name)
def test_a_sample_gives_what_was_recorded(sample):
    assert list(differences(records.read(sample), records.observed(sample))) == []


@pytest.mark.parametrize("sample", RESULTS, ids=name)
def test_saving_again_keeps_every_key_and_value(sample, tmp_path):
    # A file cannot name a program to run, so `load` drops the user's own clang.
    dropped = {"comparison-matrices-1": ["body.matrices[1].settings.clang"]}
    assert lost_by_saving(sample, tmp_path) == dropped.get(sample.stem, [])


@pytest.mark.parametrize("sample", [SAMPLES / "system.json", SAMPLES / "system.mlir"], ids=name)
def test_a_description_is_written_as_it_was(sample, tmp_path):
    again = ii.SystemDesc.read(sample).write(tmp_path / sample.name)
    assert again.read_text("utf-8") == sample.read_text("utf-8")


def test_the_stored_device_and_timings_are_in_use():
    loaded = ii.load(SAMPLES / "analysis-onnx-1.insight")
    assert (loaded.device.id, loaded.device["TARGET_CPU"]) == (3, "x86-64-v3")
    assert loaded.refit() != loaded.device


def test_stored_attachments_answer_without_the_model():
    """The source is gone, so an attachment whose key or version has drifted cannot be made anew."""
    loaded = ii.load(SAMPLES / "analysis-attached-1.insight")
    [weight] = loaded.value_stats().itertuples()
    assert (weight.min, weight.max, weight.bytes) == (1, 16, 64)
    body = member(SAMPLES / "analysis-attached-1.insight", "body")
    [contents] = (one["value"] for one in body["attachments"] if one["kind"] == "module contents")
    assert loaded.module_size()["bytes"].sum() == contents[0]


def test_stored_code_and_history_answer_without_the_model():
    loaded = ii.load(SAMPLES / "analysis-code-1.insight")
    assert loaded.codegen()["vector_bits"].max() == 128  # A row has four floats.
    assert "vfmadd" in loaded.ir(0, "asm")
    assert len(loaded.history())
    assert len(loaded.history(0))


def test_a_stored_breakdown_answers_without_the_model():
    loaded = ii.load(SAMPLES / "analysis-breakdown-1.insight")
    [id] = loaded.commands.query("command == 'dispatch' and phase == 'call'")["command_id"]
    assert loaded.breakdown(id).set_index("op").compute_ops["multiply"] >= 8 * 16 * 16 / 8
    assert 'extern "C"' in loaded.ir(id, "cpp")
    assert loaded.layers.set_index("layer").layer_class["0"] == "Linear"


def test_a_stored_verdict_and_benchmark_answer_without_the_model():
    loaded = ii.load(SAMPLES / "analysis-verified-1.insight")
    [(_, row)] = loaded.verification.query("status == 'diverges'").iterrows()
    assert (row["error"], row["cause"]) == (0.5, "lost precision")  # 2,048 for 4,096.
    assert loaded.layer_times["iree_s"].sum() >= 0.999 * loaded.layer_times.attrs["call_s"] > 0
    assert {"narrow_sums", "demoted_values"} <= set(loaded.findings["rule"])


def test_a_stored_measurement_adds_up_to_its_whole_call():
    loaded = ii.load(sample := SAMPLES / "analysis-call-1.insight")
    [stored], times = member(sample, "body")["measurements"], loaded.measurement
    assert times["measured_s"].sum() + times.attrs["overhead_s"] == pytest.approx(stored["call_s"])
    [entry] = loaded._invocation.program.entries
    assert entry.unsigned_results == entry.unsigned_arguments == (0,)


def test_storage_errors_of_one_scale_a_tensor_are_still_shown():
    loaded = ii.load(sample := SAMPLES / "analysis-attached-1.insight")
    values = (one["value"] for one in member(sample, "body")["attachments"])
    facts = next(one for one in values if isinstance(one, list) and "errors" in (one[0] or ()))
    assert loaded.stored_as("f16")["max_error"].max() == max(
        one["errors"].get("f16", 0) for one in facts
    )
    assert "a tensor" in loaded.storage_options().set_index("format")["method"]["int8"]


def test_a_stored_database_is_read_whole():
    lines = (path := SAMPLES / "databases/tuning-1.jsonl").read_text("utf-8").splitlines()
    stored = [*map(json.loads, lines)]
    entries = Database(path).entries(Setting(**stored[0]["setting"]))
    assert sorted(lines_of(entries).decode().splitlines()) == sorted(lines)
    best = ii.load(SAMPLES / "tuning-linked-1.insight").best._invocation.program
    kept = {one.layer_key: one.implementation for one in best.kernels if one.layer_key}
    assert kept == {e.subject.structure: e.choice for e in entries if e.subject.kind == "layer"}


def test_stored_schemes_answer_without_the_model():
    loaded = ii.load(SAMPLES / "analysis-narrowed-1.insight")
    assert loaded.stored_as("f16")["new_bytes"].sum() == 2 * (64 * 128 + 128 * 32)


def test_each_binding_keeps_its_stored_measurement():
    sample = SAMPLES / "analysis-attached-1.insight"
    stored = member(sample, "body")["measurements"]
    assert [one["binding"]["dims"] for one in stored] == [{"arg0_dim0": 4}, {"arg0_dim0": 16}]
    for one in stored:
        found = ii.load(sample).at(dims=one["binding"]["dims"])._invocation.measurement
        assert [list(timing) for timing in found.timings] == one["timings"]
        assert (found.cores, found.machine) == (1, one["machine"])


@pytest.mark.parametrize("path", sorted(SAMPLES.glob("schemas/format-*.json")), ids=name)
def test_the_samples_fill_every_stored_field(path):
    stored = json.loads(path.read_text("utf-8"))
    version = int(path.stem.removeprefix("format-"))
    samples = [one for one in RESULTS if member(one, "manifest")["format_version"] == version]
    samples = [one for one in samples if member(one, "manifest")["kind"] in stored["kinds"]]
    filled = {field for sample in samples for field in schema.filled(stored, sample)}
    assert filled == schema.fields(stored)


def test_a_field_that_the_code_no_longer_knows_is_noticed(tmp_path):
    """A key under another name is what an old file looks like after a careless rename."""
    sample, renamed = SAMPLES / "analysis-weights-1.insight", tmp_path / "renamed.insight"
    with zipfile.ZipFile(sample) as old, zipfile.ZipFile(renamed, "w") as new:
        for entry in old.namelist():
            new.writestr(entry, old.read(entry).replace(b'"splat":', b'"uniform":'))
    assert {place.rpartition(".")[2] for place in lost_by_saving(renamed, tmp_path)} == {"uniform"}
    assert any(differences(records.read(sample), records.observed(renamed)))


def test_differences_name_what_changed_and_allow_additions():
    def column(*values, dtype="Int64"):
        return {"dtype": dtype, "values": list(values)}

    before = {"kept": dict.fromkeys("abcde", column(1, None)), "dropped": {}}
    now = {"a": column(1, None), "b": column(1, 0), "c": column(1), "new": column(0, 0)}
    now["d"] = column(1, None, dtype="Float64")
    assert list(differences(before, {"kept": now, "new": {}})) == [
        "kept: b differs in 1 of 2 rows: row 1 was None and is 0",
        "kept: c had 2 rows and has 1",
        "kept: d had the type Int64 and has Float64",
        "kept: e is gone",
        "dropped is gone",
    ]
