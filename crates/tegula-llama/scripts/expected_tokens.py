"""Writes tests/llama/smollm2.json: what `transformers` generates in f32 for three prompts."""

import json
from pathlib import Path

import torch
import transformers

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
TOKENS = 32
PROMPTS = [
    "The capital of France is",
    "def fibonacci(n):\n",
    "<|im_start|>user\nExplain to a café owner in Zürich, who has never studied physics, why the sky is blue"
    " by day and red at sunset. ☀️<|im_end|>\n<|im_start|>assistant\n",
]


def main() -> None:
    tokenizer = transformers.AutoTokenizer.from_pretrained(MODEL)
    model = transformers.AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32)
    cases = []
    for prompt in PROMPTS:
        inputs = tokenizer(prompt, return_tensors="pt")
        ids = inputs["input_ids"][0].tolist()
        output = model.generate(**inputs, max_new_tokens=TOKENS, do_sample=False, eos_token_id=None)
        tokens = output[0, len(ids) :].tolist()
        text = tokenizer.decode(tokens, skip_special_tokens=True)
        cases.append(json.dumps({"prompt": prompt, "prompt_tokens": ids, "tokens": tokens, "text": text}))
    about = f"{MODEL}, greedily, in f32, with transformers {transformers.__version__}"
    rows = ",\n  ".join(cases)
    path = Path(__file__).parent.parent / "tests" / "llama" / "smollm2.json"
    path.write_text(f'{{"version": 1, "about": "{about}", "cases": [\n  {rows}\n]}}\n')


if __name__ == "__main__":
    main()
