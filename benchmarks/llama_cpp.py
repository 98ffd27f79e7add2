"""llama.cpp as a rival: a Llama model in its format, and the times that `llama-bench` gives."""

import json
import subprocess
from pathlib import Path
from typing import Any


def write_gguf(lm: Any, path: Path) -> None:
    """The file is only for timing: it has no tokenizer, and the heads keep PyTorch's order."""
    import gguf

    config, writer = lm.config, gguf.GGUFWriter(path, "llama")
    writer.add_vocab_size(config.vocab_size)
    writer.add_context_length(config.max_position_embeddings)
    writer.add_embedding_length(config.hidden_size)
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_block_count(config.num_hidden_layers)
    writer.add_head_count(config.num_attention_heads)
    writer.add_head_count_kv(config.num_key_value_heads)
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    writer.add_tokenizer_model("no_vocab")
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config.num_hidden_layers)
    for name, weight in lm.named_parameters():
        writer.add_tensor(names.get_name(name, try_suffixes=[".weight"]), weight.detach().numpy())
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def quantize(programs: Path, source: Path, target: Path) -> None:
    command = [programs / "llama-quantize", source, target, "Q8_0"]
    subprocess.run(command, capture_output=True, check=True)


def decode_s(programs: Path, model: Path, cores: int, context: int, steps: int) -> float:
    """A token's time over these steps, halfway through which the context has that length."""
    return _seconds(programs, model, cores, 0, steps, context - steps // 2) / steps


def prefill_s(programs: Path, model: Path, cores: int, tokens: int) -> float:
    return _seconds(programs, model, cores, tokens, 0, 0)


def _seconds(programs: Path, model: Path, cores: int, prompt: int, steps: int, depth: int) -> float:
    options = {"-m": model, "-t": cores, "-p": prompt, "-n": steps, "-d": depth, "-r": 1}
    options |= {"-dev": "none", "-ngl": 0, "-o": "json"}
    words = [str(word) for option in options.items() for word in option]
    done = subprocess.run([programs / "llama-bench", *words], capture_output=True, check=True)
    [result] = json.loads(done.stdout)
    return result["avg_ns"] / 1e9
