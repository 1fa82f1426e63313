"""Quantizes a sentence encoder, and has ONNX Runtime compare its embeddings with the original's.

    python scripts/tests/quantized_encoder.py target/release/oneplan OUT/minilm/model.onnx

The model needs its tokenizer.json beside it, as `public_models.py hub` leaves it.
"""

from __future__ import annotations

import argparse
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx
from tokenizers import Tokenizer

from quantized import first_output, run, session

SENTENCES = [
    "",
    "No.",
    "Thanks.",
    "ok!",
    "Where is the nearest pharmacy?",
    "The bridge was closed for repairs, so the bus went round by the lake.",
    "Add two eggs and 250 g of flour, then leave the dough to rest.",
    "Shares fell 4.2% after the firm cut its forecast for the third quarter.",
    "error[E0502]: cannot borrow `rows` as mutable",
    "Tåget från Malmö är försenat på grund av snö.",
    "lol that was sooo good!!! 10/10 would go again",
    "Mitochondria convert the energy of nutrients into adenosine triphosphate.",
]
LONGEST = 512


def cosines(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return np.asarray((a * b).sum(-1) / np.linalg.norm(a, axis=-1) / np.linalg.norm(b, axis=-1))


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("oneplan", type=Path)
    parser.add_argument("model", type=Path)
    parser.add_argument("--to", default="int8")
    parser.add_argument("--least", type=float, default=0.999, help="the lowest cosine that passes")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        file = Path(scratch, "quantized.onnx")
        flags = ["--to", args.to, "--dim", f"sequence_length={LONGEST}"]
        print(run(args.oneplan.resolve(), "quantize", args.model, "-o", file, *flags))
        onnx.checker.check_model(file, full_check=True)
        peers = [session(model, {}) for model in (args.model, file)]

    tokenizer = Tokenizer.from_file(str(args.model.with_name("tokenizer.json")))
    tokenizer.no_padding()
    tokenizer.enable_truncation(LONGEST)
    sentences, tokens = [], []
    for text in tokenizer.encode_batch([*SENTENCES, " ".join(SENTENCES), " ".join(SENTENCES * 4)]):
        inputs = {
            "input_ids": [text.ids],
            "attention_mask": [text.attention_mask],
            "token_type_ids": [text.type_ids],
        }
        before, after = (first_output(peer, inputs)[0] for peer in peers)
        sentences.append(cosines(before.mean(0), after.mean(0)))
        tokens.append(cosines(before, after).min())
    print(
        f"lowest cosine over {len(sentences)} texts: {np.min(sentences):.5f} pooled, {np.min(tokens):.5f} of a token"
    )
    sys.exit(not np.min(sentences) >= args.least)


if __name__ == "__main__":
    main()
