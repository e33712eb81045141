"""The independent run that sweep.py compares with. The book does not need PyTorch.

    python in_torch.py MODEL TEXT_FILE QUESTION OUTPUT.npz

It shares only the model's files with the book: even the tokens are its own.
"""

import sys
from pathlib import Path

import numpy as np
import torch
import transformers

name, text, question, output = sys.argv[1:]
words = transformers.AutoTokenizer.from_pretrained(name)
net = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
tokens = words(Path(text).read_text(encoding="utf-8"), return_tensors="pt").input_ids
prompt = words.apply_chat_template(
    [{"role": "user", "content": question}],
    add_generation_prompt=True,
    return_dict=True,
    return_tensors="pt",
)
with torch.no_grad():
    logits = net(tokens).logits
    said = net.generate(**prompt, max_new_tokens=32, do_sample=False)
np.savez(
    output,
    tokens=tokens[0].numpy(),
    logits=logits[0].numpy(),
    said=said[0].numpy(),
    by=f"transformers {transformers.__version__} on PyTorch {torch.__version__}",
)
