"""The models that tuning is measured on, as files with static shapes and example inputs.

    python -m benchmarks.models [NAME …] [--folder FOLDER]

A model is written once, and then kept: delete its file after you change its definition. Exporting
needs torch and onnxscript, and the models of Hugging Face need transformers.
"""

import argparse
import shutil
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import onnx
import platformdirs

from benchmarks.shared import PIN, minilm
from benchmarks.slow_layers import SLOW_LAYERS, Arrays, Case, quantized

FOLDER = platformdirs.user_cache_path("iree-insight-benchmarks")
SEEDED = (
    *("long_encoder", "convnext", "unet", "mobilenet_v2", "decoder_token"),
    *("dense_vit", "resnext", "vocoder", "detector", "conformer"),
)
PRETRAINED = ("minilm", "resnet50", "whisper_encoder")
# These were chosen once the tuner was finished. A model that leads to a change must leave the list.
UNSEEN = ("dinov2", "wav2vec2", "distilgpt2", "segformer")
# Each int8 model, and its float twin.
QUANTIZED = {"resnext_int8": "resnext", "minilm_int8": "minilm"}
NAMES = (*SEEDED, *QUANTIZED, *PRETRAINED, *UNSEEN, *SLOW_LAYERS)


def model_file(name: str, folder: Path = FOLDER) -> Path:
    """The ONNX or MLIR file of one of `NAMES`, which is written if the folder lacks it."""
    if name not in NAMES:
        raise ValueError(f"There is no model named {name!r}. Choose from {', '.join(NAMES)}.")
    for path in (folder / f"{name}.onnx", folder / f"{name}.mlir"):
        if path.exists():
            return path
    folder.mkdir(parents=True, exist_ok=True)
    case = _build(name, folder)
    with TemporaryDirectory(dir=folder) as draft:  # So that an interrupt leaves no partial file.
        path = case.write(Path(draft, name))
        shutil.move(path.with_suffix(".npz"), folder / f"{name}.npz")
        return path.replace(folder / path.name)


def example_inputs(path: Path) -> Arrays:
    """The inputs that lie beside a model's file, by name, in the order of its arguments."""
    with np.load(path.with_suffix(".npz")) as arrays:
        return dict(arrays)


def _build(name: str, folder: Path) -> Case:
    if name in SLOW_LAYERS:
        return SLOW_LAYERS[name]()
    if name in ("minilm", "minilm_int8"):
        return _pinned_minilm(minilm(quantized=name in QUANTIZED))
    if name in QUANTIZED:
        twin = model_file(QUANTIZED[name], folder)
        return quantized(Case(onnx.load(twin), example_inputs(twin)))
    if name in (*PRETRAINED, *UNSEEN):
        return _exported(*_pretrained(name))
    from benchmarks.architectures import seeded

    return _exported(*seeded(name))


def _pinned_minilm(path: Path) -> Case:
    from onnxruntime.tools.onnx_model_utils import make_dim_param_fixed

    model = onnx.load(path)
    for dimension, size in PIN.items():
        make_dim_param_fixed(model.graph, dimension, size)
    tokens = np.random.default_rng(0).integers(1000, 30000, tuple(PIN.values()))
    mask, types = np.ones_like(tokens), np.zeros_like(tokens)
    return Case(model, {"input_ids": tokens, "attention_mask": mask, "token_type_ids": types})


def _pretrained(name: str) -> tuple[Any, dict[str, Any]]:
    import torch
    import transformers

    torch.manual_seed(0)
    if name == "resnet50":
        module = transformers.ResNetForImageClassification.from_pretrained("microsoft/resnet-50")
        return module.eval(), {"image": torch.randn(1, 3, 224, 224)}
    if name == "dinov2":
        module = transformers.Dinov2Model.from_pretrained("facebook/dinov2-small")
        return module.eval(), {"image": torch.randn(1, 3, 224, 224)}
    if name == "wav2vec2":
        module = transformers.Wav2Vec2ForCTC.from_pretrained("facebook/wav2vec2-base-960h")
        return module.eval(), {"sound": torch.randn(1, 16000)}
    if name == "distilgpt2":
        module = transformers.GPT2Model.from_pretrained("distilbert/distilgpt2", use_cache=False)
        return module.eval(), {"tokens": torch.randint(50000, (1, 64))}
    if name == "segformer":  # The smallest one, with seeded weights.
        module = transformers.SegformerForSemanticSegmentation(transformers.SegformerConfig())
        return module.eval(), {"image": torch.randn(1, 3, 256, 256)}
    whisper = transformers.WhisperModel.from_pretrained("openai/whisper-tiny")
    return whisper.encoder.eval(), {"spectrogram": torch.randn(1, 80, 3000) / 2}


def _exported(module: Any, inputs: dict[str, Any]) -> Case:
    import torch

    program = torch.onnx.export(
        module, tuple(inputs.values()), input_names=list(inputs), dynamo=True, verbose=False
    )
    return Case(program.model_proto, {name: x.numpy() for name, x in inputs.items()})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("names", nargs="*", default=NAMES, metavar="NAME")
    parser.add_argument("--folder", type=Path, default=FOLDER)
    options = parser.parse_args()
    for name in options.names:
        print(model_file(name, options.folder), flush=True)


if __name__ == "__main__":
    main()
