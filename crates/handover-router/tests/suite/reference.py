"""Embeds the JSON list of texts on standard input with ONNX Runtime and the model's ONNX export."""

import json
import sys
import urllib.request
from pathlib import Path

import numpy as np
import onnxruntime
from tokenizers import Tokenizer

folder = Path(sys.argv[1])
export = folder / "reference.onnx"
if not export.exists():
    with urllib.request.urlopen("https://huggingface.co/Xenova/all-MiniLM-L6-v2/resolve/main/onnx/model.onnx") as reply:
        export.write_bytes(reply.read())
session, tokenizer = onnxruntime.InferenceSession(export), Tokenizer.from_file(str(folder / "tokenizer.json"))
tokenizer.no_padding()


def embed(text):
    ids = np.array([tokenizer.encode(text).ids])
    state = session.run(None, {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": ids * 0})[0]
    mean = state[0].mean(axis=0)
    return (mean / np.linalg.norm(mean)).tolist()


json.dump([embed(text) for text in json.load(sys.stdin.buffer)], sys.stdout)
