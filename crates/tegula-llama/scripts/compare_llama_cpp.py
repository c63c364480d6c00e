"""Compares tegula-llama with llama.cpp on the CPU, with the same weights and threads.

Needs numpy, ml_dtypes, gguf, safetensors and huggingface_hub. The model must be one bf16 file.
"""

import argparse
import json
import multiprocessing
import os
import tempfile
from functools import partial
from pathlib import Path

from timing import Speeds, compare, run, run_tegula, tegula_speeds


def write_gguf(folder: Path, target: Path, kind: str) -> None:
    """Converts the weights, without the tokenizer, which llama-batched-bench does not use."""
    import gguf
    import ml_dtypes
    import numpy as np
    from safetensors.numpy import load_file

    config = json.loads((folder / "config.json").read_text())
    heads, kv_heads = config["num_attention_heads"], config["num_key_value_heads"]
    writer = gguf.GGUFWriter(target, "llama")
    writer.add_vocab_size(config["vocab_size"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_head_count(heads)
    writer.add_head_count_kv(kv_heads)
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_tokenizer_model("no_vocab")

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    for name, weights in load_file(folder / "model.safetensors").items():
        # llama.cpp turns neighbouring elements of a head, not its two halves.
        if turned := {"q_proj": heads, "k_proj": kv_heads}.get(name.split(".")[-2]):
            weights = weights.reshape(turned, 2, -1, weights.shape[1]).swapaxes(1, 2).reshape(weights.shape)
        new_name = f"{names.get_name(name.removesuffix('.weight'))}.weight"
        if weights.ndim == 1:
            writer.add_tensor(new_name, weights.astype(np.float32))
        elif kind == "f16":
            writer.add_tensor(new_name, weights.astype(np.float16))
        else:
            bits = weights.astype(ml_dtypes.bfloat16).view(np.uint16)
            writer.add_tensor(new_name, bits, raw_dtype=gguf.GGMLQuantizationType.BF16)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def fetch(model: str) -> Path:
    from huggingface_hub import snapshot_download

    if Path(model).is_dir():
        return Path(model)
    return Path(snapshot_download(model, allow_patterns=["*.json", "model.safetensors"]))


def llama_cpp(options: argparse.Namespace, weights: Path, flash: str) -> Speeds:
    """Like ours, it decodes after the prompt. Unlike ours, it neither chooses nor prints the tokens."""
    threads, context = str(options.threads), str(options.prompt_tokens + options.steps)
    command = [options.llama_batched_bench, "-m", str(weights), "-t", threads, "-tb", threads, "-fa", flash]
    command += ["-c", context, "-npp", str(options.prompt_tokens), "-ntg", str(options.steps), "-npl", "1"]
    finished = run([*command, "--output-format", "jsonl"])
    result = json.loads(next(line for line in finished.output.splitlines() if line.startswith("{")))
    return Speeds(result["speed_pp"], result["speed_tg"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", help="tegula-llama")
    parser.add_argument("llama_batched_bench", help="llama.cpp's llama-batched-bench")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--prompt-tokens", type=int, default=512)
    parser.add_argument("--steps", type=int, default=32)
    parser.add_argument("--threads", type=int, default=os.cpu_count())
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--flash", nargs="+", choices=["on", "off"], default=["on", "off"])
    options = parser.parse_args()
    folder = fetch(options.model)

    with tempfile.TemporaryDirectory() as scratch:
        peers = {}
        for kind in ("bf16", "f16"):
            # A child's peak memory starts from its parent's, so this process must stay small.
            weights = Path(scratch, f"{kind}.gguf")
            with multiprocessing.Pool(1) as pool:
                pool.apply(write_gguf, (folder, weights, kind))
            for flash in options.flash:
                peers[f"llama.cpp {kind}, flash {flash}"] = partial(llama_cpp, options, weights, flash)

        prompt = " the" * options.prompt_tokens
        settings = {"TEGULA_THREADS": str(options.threads), "TEGULA_CACHE_DIR": f"{scratch}/kernels"}
        ours = partial(run_tegula, options.binary, str(folder), prompt, options.steps, "cpu", **settings)
        first, later = ours(), ours()
        compare(lambda: tegula_speeds(ours(), options.prompt_tokens, options.steps), peers, options.rounds)

    config = json.loads((folder / "config.json").read_text())
    width = config["num_key_value_heads"] * config["hidden_size"] // config["num_attention_heads"]
    cache = 2 * 4 * config["num_hidden_layers"] * width * (options.prompt_tokens + options.steps + 1)
    size = (folder / "model.safetensors").stat().st_size
    print(f"\nThe weights take {size / 1e6:.0f} MB, and the cache {cache / 1e6:.0f} MB.")
    for name, finished in (("First run", first), ("Later runs", later)):
        peak = f"{finished.memory / 1e6:.0f} MB, or {(finished.memory - cache) / size:.2f}× the weights"
        print(f"{name}: {finished.errors.splitlines()[0]}; at most {peak} plus the cache.")


if __name__ == "__main__":
    main()
