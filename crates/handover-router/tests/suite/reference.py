"""Embeds the JSON list of texts on standard input with ONNX Runtime and the model's ONNX export."""

import json
import sys
import urllib.request
from pathlib import Path

import numpy as np
import onnxruntime
from tokenizers import Tokenizer

EXPORT_URL = "https://huggingface.co/Xenova/all-MiniLM-L6-v2/resolve/main/onnx/model.onnx"


def open_session(folder):
    """Loads the ONNX export, which is downloaded into the model's folder the first time."""
    export = folder / "reference.onnx"
    if not export.exists():
        with urllib.request.urlopen(EXPORT_URL) as reply:
            export.write_bytes(reply.read())
    return onnxruntime.InferenceSession(export)


def embed(session, tokenizer, text):
    """Returns the mean of the states of a text's tokens, scaled to length 1."""
    batch = np.array([tokenizer.encode(text).ids])
    inputs = {"input_ids": batch, "attention_mask": np.ones_like(batch), "token_type_ids": np.zeros_like(batch)}

    [batch_states] = session.run(["last_hidden_state"], inputs)

    mean = batch_states[0].mean(axis=0)
    return (mean / np.linalg.norm(mean)).tolist()


def main():
    folder = Path(sys.argv[1])
    session = open_session(folder)
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    tokenizer.no_padding()

    texts = json.load(sys.stdin.buffer)
    embeddings = [embed(session, tokenizer, text) for text in texts]
    json.dump(embeddings, sys.stdout)


if __name__ == "__main__":
    main()
