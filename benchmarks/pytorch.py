"""Export public models to `.pt2`, and check that their work and weights have their modules.

    pip install 'iree-insight[torch]' transformers
    python -m benchmarks.pytorch [smollm2] [resnet50] [whisper-encoder] [whisper-decoder]

Downloads the models (520 MB) from the Hugging Face Hub. Exits with 1 if a figure does not hold.
"""

import argparse
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import torch
import transformers

import iree_insight as ii

TOKENS = 64
LEAST_SHARE = 0.95
# A dispatch also does the bias and the activation that IREE fused into the product.
MOST_FUSED = 0.05
Export = tuple[torch.nn.Module, dict[str, object]]


def smollm2() -> Export:
    model = transformers.AutoModelForCausalLM.from_pretrained(
        "HuggingFaceTB/SmolLM2-135M-Instruct", dtype=torch.float32
    )
    return model, {"input_ids": torch.zeros((1, TOKENS), dtype=torch.int64), "use_cache": False}


def resnet50() -> Export:
    model = transformers.AutoModelForImageClassification.from_pretrained("microsoft/resnet-50")
    return model, {"pixel_values": torch.zeros(1, 3, 224, 224)}


def whisper_encoder() -> Export:
    model = transformers.WhisperModel.from_pretrained("openai/whisper-tiny")
    return model.encoder, {"input_features": torch.zeros(1, 80, 3000)}


def whisper_decoder() -> Export:
    model = transformers.WhisperModel.from_pretrained("openai/whisper-tiny")
    return model.decoder, {
        "input_ids": torch.zeros((1, TOKENS), dtype=torch.int64),
        "encoder_hidden_states": torch.zeros(1, 1500, 384),
        "use_cache": False,
    }


MODELS = {
    make.__name__.replace("_", "-"): make
    for make in (smollm2, resnet50, whisper_encoder, whisper_decoder)
}


def linear_flops(model: torch.nn.Module, inputs: dict[str, object]) -> Counter[str]:
    """Of each `Linear`, from the shapes that it sees when torch runs the model."""
    flops: Counter[str] = Counter()
    names = {one: name for name, one in model.named_modules() if isinstance(one, torch.nn.Linear)}

    def count(module: torch.nn.Linear, arguments: object, result: torch.Tensor) -> None:
        flops[names[module]] += 2 * result.numel() * module.in_features

    hooks = [module.register_forward_hook(count) for module in names]
    with torch.no_grad():
        model(**inputs)
    for hook in hooks:
        hook.remove()
    return flops


def check(name: str, folder: Path) -> bool:
    model, inputs = MODELS[name]()
    file = folder / f"{name}.pt2"
    torch.export.save(torch.export.export(model.eval(), (), inputs), file)
    started = time.monotonic()
    a = ii.analyze(file)
    print(f"{name}: analysed in {time.monotonic() - started:.0f} s")
    layers = a.layers.set_index(a.layers["layer"].str.replace("/", "."))
    modules = layers[layers.index.isin([path for path, _ in model.named_modules()])]
    totals = layers[["flops", "parameter_bytes"]].sum(skipna=False)
    shares = [modules[key].sum() / total for key, total in totals.items()]
    print(f"    in a module: {shares[0]:.2%} of FLOPs, {shares[1]:.2%} of parameter bytes")
    expected = linear_flops(model, inputs)
    ratios = {path: layers["flops"].get(path, 0) / flops for path, flops in expected.items()}
    wrong = {path: ratio for path, ratio in ratios.items() if not 1 <= ratio <= 1 + MOST_FUSED}
    print(f"    {len(ratios) - len(wrong)} of {len(ratios)} Linear modules have their own FLOPs")
    for path, ratio in wrong.items():
        print(f"        {path} has {ratio:.3f} times its own")
    commands = a.commands
    lost = (commands["layer"] == "(no layer)").sum()
    print(f"    {lost} of {len(commands)} commands have no layer")
    for message in a.findings.query("rule == 'decomposed_ops'")["message"]:
        print(f"    {message}")
    return min(shares) >= LEAST_SHARE and not wrong


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("models", nargs="*", metavar="MODEL", help=f"of {', '.join(MODELS)}")
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="leave the .pt2 files here")
    given = parser.parse_args()
    if given.keep:
        given.keep.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        held = [check(name, given.keep or Path(scratch)) for name in given.models or MODELS]
    return int(not all(held))


if __name__ == "__main__":
    sys.exit(main())
