"""Compares tegula-llama with eager `transformers`, on random weights of SmolLM2-135M's shape.

Needs torch, transformers, tokenizers and safetensors, and no network. Fails if the tokens are wrong.
"""

import argparse
import tempfile
import time
from pathlib import Path
from typing import Any

import tokenizers
import torch
import transformers
from timing import Speeds, compare, run_tegula, tegula_speeds

SHAPE: dict[str, Any] = {
    "vocab_size": 49152,
    "hidden_size": 576,
    "intermediate_size": 1536,
    "num_hidden_layers": 30,
    "num_attention_heads": 9,
    "num_key_value_heads": 3,
    "max_position_embeddings": 8192,
    "rms_norm_eps": 1e-5,
    "rope_parameters": {"rope_type": "default", "rope_theta": 100000.0},
    "tie_word_embeddings": True,
    "initializer_range": 1 / 24,
}
# How far below the best logit a token's may be. The best two are usually over 0.1 apart.
TOLERANCE = 1e-3


def write_model(folder: Path, device: str) -> Any:
    """Saves and returns a random bf16 model, whose tokens are spelled as their numbers."""
    torch.manual_seed(0)
    config = transformers.LlamaConfig(**SHAPE)
    with torch.device(device):
        model = transformers.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16)
    model.save_pretrained(folder)
    words = {str(token): token for token in range(config.vocab_size)}
    tokenizer = tokenizers.Tokenizer(tokenizers.models.WordLevel(words, unk_token="0"))
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.WhitespaceSplit()
    tokenizer.save(str(folder / "tokenizer.json"))
    return model.eval()


@torch.inference_mode()
def eager(model: Any, prompt: list[int], steps: int) -> Speeds:
    """A bare loop, which is quicker than `generate`. Like ours, it fetches each token as it is made."""
    ids, cache = torch.tensor([prompt], device=model.device), None
    times = [time.perf_counter()]
    for _ in range(steps + 1):
        output = model(ids, past_key_values=cache, use_cache=True, logits_to_keep=1)
        ids, cache = output.logits.argmax(-1), output.past_key_values
        ids.item()
        times.append(time.perf_counter())
    return Speeds(len(prompt) / (times[1] - times[0]), steps / (times[-1] - times[1]))


@torch.inference_mode()
def check(folder: Path, device: str, prompt: list[int], tokens: list[int]) -> None:
    """Each token must be the likeliest after those before it, by `transformers` in f32."""
    model: Any = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    ids = torch.tensor([prompt + tokens], device=device)
    logits = model.to(device)(ids[:, :-1], logits_to_keep=len(tokens)).logits[0]
    shortfall = logits.max(-1).values - logits.gather(-1, ids[0, len(prompt) :, None])[:, 0]
    right = int((shortfall <= TOLERANCE).sum())
    print(f"{right} of {len(tokens)} tokens ({len(set(tokens))} distinct) are the likeliest in f32.")
    if right < len(tokens):
        raise SystemExit(f"wrong tokens, by up to {float(shortfall.max()):.4f} in the logits")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", help="tegula-llama")
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--prompt-tokens", type=int, default=128)
    parser.add_argument("--steps", type=int, default=48)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    transformers.logging.disable_progress_bar()

    with tempfile.TemporaryDirectory() as folder:
        model = write_model(Path(folder), options.device)
        prompt = torch.randint(SHAPE["vocab_size"], [options.prompt_tokens]).tolist()
        arguments = (options.binary, folder, " ".join(map(str, prompt)), options.steps, options.device)
        first = run_tegula(*arguments)
        print(f"First run:\n{first.errors}", flush=True)
        check(Path(folder), options.device, prompt, [int(word) for word in first.output.split()])

        # Some of PyTorch's attention back ends prepare once for each length.
        eager(model, prompt, options.steps)
        compare(
            lambda: tegula_speeds(run_tegula(*arguments), len(prompt), options.steps),
            {"transformers, bf16": lambda: eager(model, prompt, options.steps)},
            options.rounds,
        )


if __name__ == "__main__":
    main()
