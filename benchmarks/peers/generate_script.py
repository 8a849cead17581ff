"""Answers an export's dev prompts with `generate`, in batches of like length: `FOLDER MOST_TOKENS BATCH`."""

import json
import sys
import time
from pathlib import Path

import torch
import transformers

folder, most_tokens, size = Path(sys.argv[1]), int(sys.argv[2]), int(sys.argv[3])
tokenizer = transformers.AutoTokenizer.from_pretrained(folder, padding_side="left")
model = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
chats = [
    [{"role": "user", "content": one["prompt"]}] for one in json.loads((folder / "answers.json").read_bytes())
]
prompts = tokenizer.apply_chat_template(chats, add_generation_prompt=True, tokenize=False)
order = sorted(range(len(prompts)), key=lambda index: len(tokenizer(prompts[index]).input_ids))

began, texts = time.perf_counter(), {}
for start in range(0, len(order), size):
    own = order[start : start + size]
    batch = tokenizer(
        [prompts[index] for index in own], padding=True, add_special_tokens=False, return_tensors="pt"
    )
    made = model.generate(**batch, max_new_tokens=most_tokens, do_sample=False)[:, batch.input_ids.shape[1] :]
    texts |= dict(zip(own, tokenizer.batch_decode(made, skip_special_tokens=True), strict=True))
found = {"seconds": time.perf_counter() - began, "texts": [texts[index] for index in sorted(texts)]}
Path("generated.json").write_text(json.dumps(found))
