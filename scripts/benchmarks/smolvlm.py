"""Captions a split with SmolVLM, for `vscap score`. Its Python needs PyTorch and transformers.

python scripts/benchmarks/smolvlm.py CAPTIONS.jsonl PHOTOS RESULTS.json
"""

import json
import statistics
import sys
import time
from pathlib import Path

import torch
from PIL import Image
from transformers import AutoModelForImageTextToText, AutoProcessor

NAME, REQUEST = "HuggingFaceTB/SmolVLM-256M-Instruct", "Write a short caption for this photo."

captions, photos, out = map(Path, sys.argv[1:])
torch.set_num_threads(1)
processor = AutoProcessor.from_pretrained(NAME, do_image_splitting=False)  # one tile of 512 pixels
model = AutoModelForImageTextToText.from_pretrained(NAME, dtype=torch.bfloat16)
chat = [{"role": "user", "content": [{"type": "image"}, {"type": "text", "text": REQUEST}]}]
prompt = processor.apply_chat_template(chat, add_generation_prompt=True)

results, seconds = [], []
for row in map(json.loads, captions.read_text().splitlines()):
    if row["split"] == "test":
        started = time.process_time()
        inputs = processor(
            text=prompt, images=[Image.open(photos / row["file_name"]).convert("RGB")], return_tensors="pt"
        )
        answer = model.generate(**inputs, max_new_tokens=40, do_sample=False)[0, inputs["input_ids"].shape[1] :]
        results.append(
            {"image": row["file_name"], "caption": processor.decode(answer, skip_special_tokens=True).strip()}
        )
        seconds.append(time.process_time() - started)
out.write_text(json.dumps(results))
print(f"{1000 * statistics.median(seconds):.0f} ms of processor time for a photo")
