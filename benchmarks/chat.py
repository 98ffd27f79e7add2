"""A chat model from Hugging Face to folders that write text, beside PyTorch and llama.cpp.

    pip install transformers gguf
    python -m benchmarks.chat prepare FOLDER [--budget SECONDS]
    python -m benchmarks.chat time FOLDER --llama-cpp FOLDER_OF_ITS_PROGRAMS

`prepare` downloads SmolLM2-135M (270 MB), leaves a folder that runs for each format of the weights,
and prints their accuracy and size. `time` compiles nothing, and needs an idle machine.
"""

import argparse
import contextlib
import json
import os
import re
import runpy
import statistics
import subprocess
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

import iree_insight as ii
from benchmarks import llama_cpp
from benchmarks.shared import report
from iree_insight.toolchain.programs import iree_program

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
FORMATS = ("f32", "int8", "int4")
CORES, CONTEXT, STEPS = 2, 128, 32
PREFILL = {"function": "prefill", "dims": {"tokens_dim0": CONTEXT}}
DECODE = {"function": "decode", "dims": {"cache_dim2": CONTEXT}}
EXPECTED_BEST = ["decompose-attention", "split-reductions", "linked-kernels"]
QUESTION = "Explain in a few sentences why the sky is blue."
TEXT = """\
The ferry to the island leaves twice a day, and in winter only once. Most of the passengers \
are people who live there, coming home with their shopping, and they know each other well \
enough to sit in silence. The crossing takes forty minutes when the sea is calm. On the way \
the boat passes a lighthouse that has had no keeper for thirty years, and a row of rocks where \
seals lie in the sun.

When the engine failed last March, the captain dropped the anchor and made tea for everyone. A \
mechanic who happened to be on board found that the fuel filter was blocked, cleaned it with a \
toothbrush, and had them moving again within the hour. The company sent him a letter of thanks \
and a free ticket, which he has not used, because he owns a boat of his own."""


@contextlib.contextmanager
def timed(work: str) -> Iterator[None]:
    started = time.perf_counter()
    yield
    print(f"{work}: {time.perf_counter() - started:.0f} s", flush=True)


def export(lm: Any, paths: dict[str, Path]) -> None:
    """As docs/guide/chat-model.md does it."""
    import torch
    from transformers import DynamicCache

    class Step(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.lm = lm

        def forward(self, tokens, cache=None):
            past = DynamicCache(None if cache is None else [kv.split(1) for kv in cache.split(2)])
            logits = self.lm(tokens[None], cache=past, logits_to_keep=1).logits
            layers = [half for layer in past.layers for half in (layer.keys, layer.values)]
            return logits[0, -1], torch.cat(layers)

    step, tokens, length = Step(), torch.arange(16), torch.export.Dim.DYNAMIC
    _, cache = step(tokens)
    prefill = torch.export.export(step, (tokens,), dynamic_shapes=({0: length},))
    decode = torch.export.export(
        step, (torch.tensor([1]), cache), dynamic_shapes=(None, {2: length})
    )
    torch.export.save(prefill, paths["prefill"])
    torch.export.save(decode, paths["decode"])


def record_pytorch(name: str, folder: Path, paths: dict[str, Path]) -> None:
    """Writes all that needs PyTorch: the programs, llama.cpp's model, and the right answers."""
    import torch
    from transformers import AutoModelForCausalLM, AutoTokenizer

    lm = AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32).requires_grad_(False)
    tokenizer = AutoTokenizer.from_pretrained(name)
    export(lm, paths)
    llama_cpp.write_gguf(lm, folder / "f32.gguf")
    chat = [{"role": "user", "content": QUESTION}]
    prompt = tokenizer.apply_chat_template(chat, add_generation_prompt=True, return_tensors="pt")
    written = lm.generate(**prompt, do_sample=False, max_new_tokens=STEPS, eos_token_id=None)
    text = tokenizer(TEXT, return_tensors="pt")["input_ids"]
    np.savez(
        folder / "pytorch.npz",
        prompt=prompt["input_ids"][0],
        reply=written[0, prompt["input_ids"].shape[1] :],
        text=text[0],
        logits=lm(text).logits[0],
    )


def build(a: ii.Analysis, folder: Path, budget_s: float) -> None:
    """With no budget, the untuned module is never compiled, since no figure needs it."""
    if budget_s:
        calls = [PREFILL, DECODE | {"weight": CONTEXT}]
        tuning = ii.tune(a, calls=calls, budget_s=budget_s, cores=CORES)
        tuning.write(folder)
        a = tuning.best
    else:
        # To make up a token, the model would be read once more, for the size of its vocabulary.
        a.at(**DECODE).bundle(folder, inputs={"tokens": [1]})
    a.at(**DECODE).save(folder.with_suffix(".insight"))


def load(folder: Path) -> Any:
    return runpy.run_path(str(folder / "model.py"))["Model"](cores=CORES)


def greedy(model: Any, prompt: np.ndarray) -> list[int]:
    logits, cache = model.prefill(prompt)
    reply = [int(logits.argmax())]
    while len(reply) < STEPS:
        logits, cache = model.decode(reply[-1:], cache)
        reply.append(int(logits.argmax()))
    return reply


def print_accuracy(model: Any, pytorch: Any) -> None:
    """On the text, each step is given the text's own token, so that one miss causes no other."""
    same = np.cumprod(greedy(model, pytorch["prompt"]) == pytorch["reply"]).sum()
    print(f"    the first {same} of {STEPS} greedy tokens are PyTorch's")
    text, expected = pytorch["text"], pytorch["logits"][1:]
    logits, cache = model.prefill(text[:2])
    rows = [logits]
    for token in text[2:]:
        logits, cache = model.decode([int(token)], cache)
        rows.append(logits)
    actual = np.stack(rows)
    agreement = np.mean(actual.argmax(1) == expected.argmax(1))
    error = np.sqrt(np.mean((actual - expected) ** 2) / np.mean(expected**2))
    print(
        f"    at {len(actual)} places in the text, the top token is PyTorch's at {agreement:.1%}, "
        f"and the logits' root mean square error is {error:.2g} of theirs"
    )


def weight_bytes(folder: Path) -> int:
    scopes = json.loads((folder / "model.json").read_text("utf-8"))["parameters"]
    return sum((folder / name).stat().st_size for names in scopes.values() for name in names)


def peak_bytes(folder: Path) -> int:
    """The runtime's count for start-up and the folder's call. Only `local-sync` counts it all."""
    words = (folder / "run.flags").read_text("utf-8").splitlines()
    flags = [word for word in words if not word.startswith("--device")]
    flags += ["--device=local-sync", "--print_statistics", "--output_max_element_count=1"]
    command = [iree_program("iree-run-module"), *flags]
    done = subprocess.run(command, cwd=folder, capture_output=True, check=True)
    [peak] = re.findall(rb"DEVICE_LOCAL:\s*(\d+)B peak", done.stdout + done.stderr)
    return int(peak)


def prepare(name: str, folder: Path, formats: Sequence[str], budget_s: float) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    paths = {function: folder / f"{function}.pt2" for function in ("prefill", "decode")}
    if not (folder / "pytorch.npz").exists():
        with timed("exporting, and running PyTorch"):
            record_pytorch(name, folder, paths)
    with timed("analysing"):
        a = ii.analyze(paths, rewrites=() if budget_s else EXPECTED_BEST)
    for format in formats:
        with timed(f"building {format}"):
            build(a if format == "f32" else a.with_weights(format), folder / format, budget_s)
        print_accuracy(load(folder / format), np.load(folder / "pytorch.npz"))
    built = [format for format in FORMATS if (folder / format).exists()]
    for work, count in {"weights": weight_bytes, "the runtime's peak": peak_bytes}.items():
        sizes = {format: count(folder / format) for format in built}
        for format, size in sizes.items():
            share = f", {size / sizes['f32']:.1%} of f32's" if "f32" in sizes else ""
            print(f"{work} in {format}: {size / 2**20:,.1f} MiB{share}")


def seconds_of(work: Callable[[], object]) -> float:
    """The first run warms up."""
    work()
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def decode_s(model: Any, text: np.ndarray) -> float:
    """A token's time while the context grows past CONTEXT, as in `llama_cpp.decode_s`."""
    first = CONTEXT - STEPS // 2
    _, cache = model.prefill(text[: first - 1])
    _, cache = model.decode(text[first - 1 : first], cache)
    started = time.perf_counter()
    for position in range(first, first + STEPS):
        _, cache = model.decode(text[position : position + 1], cache)
    return (time.perf_counter() - started) / STEPS


def read_s(size: int) -> float:
    """The time for the cores to read so many bytes of memory."""
    parts = np.array_split(np.ones(size, np.uint8), CORES)
    with ThreadPoolExecutor(CORES) as pool:
        return min(seconds_of(lambda: [*pool.map(np.max, parts)]) for _ in range(3))


def compare(folder: Path, programs: Path, rounds: int) -> None:
    """Each side takes one turn in each round."""
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:CORES])
    text = np.load(folder / "pytorch.npz")["text"]
    ours = {format: load(folder / format) for format in FORMATS if (folder / format).exists()}
    theirs = {"llama.cpp f32": folder / "f32.gguf", "llama.cpp Q8_0": folder / "q8_0.gguf"}
    llama_cpp.quantize(programs, *theirs.values())
    sizes = {format: weight_bytes(folder / format) for format in ours}
    sizes |= {name: path.stat().st_size for name, path in theirs.items()}
    decode, prefill, read = (defaultdict[str, list[float]](list) for _ in range(3))
    for _ in range(rounds):
        for name, model in ours.items():
            decode[name].append(decode_s(model, text))
            prefill[name].append(seconds_of(lambda model=model: model.prefill(text[:CONTEXT])))
        for name, path in theirs.items():
            decode[name].append(llama_cpp.decode_s(programs, path, CORES, CONTEXT, STEPS))
            prefill[name].append(llama_cpp.prefill_s(programs, path, CORES, CONTEXT))
        for name, size in sizes.items():
            read[name].append(read_s(size))
    for name, size in sizes.items():
        token, prompt, once = (statistics.median(times[name]) for times in (decode, prefill, read))
        print(
            f"{name}: decode {1 / token:.1f} tokens/s, which takes {token / once:.2f}× the "
            f"{once * 1e3:.1f} ms to read {size / 2**20:.0f} MiB; "
            f"prefill {CONTEXT / prompt:.0f} tokens/s"
        )
    targets = [("f32", "llama.cpp f32", 1), ("int8", "llama.cpp Q8_0", 1), ("int8", "f32", 0.5)]
    for name, rival, most in targets:
        if name in decode and rival in decode:
            report(f"A token in {name}, against {rival}", decode[name], decode[rival], most)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    steps = parser.add_subparsers(dest="step", required=True)
    preparing, timing = steps.add_parser("prepare"), steps.add_parser("time")
    for step in (preparing, timing):
        step.add_argument("folder", type=Path)
    preparing.add_argument("--model", default=MODEL, help="a Llama model's name or folder")
    preparing.add_argument("--formats", nargs="+", choices=FORMATS, default=FORMATS)
    preparing.add_argument(
        "--budget", type=float, default=0, help="seconds of tuning; 0 builds the expected best"
    )
    timing.add_argument("--llama-cpp", type=Path, required=True, help="where llama-bench is")
    timing.add_argument("--rounds", type=int, default=5)
    given = parser.parse_args()
    if given.step == "prepare":
        prepare(given.model, given.folder.absolute(), given.formats, given.budget)
    else:
        compare(given.folder.absolute(), given.llama_cpp, given.rounds)


if __name__ == "__main__":
    main()
