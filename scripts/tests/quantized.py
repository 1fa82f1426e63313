"""Has ONNX Runtime judge what `oneplan quantize` writes for every float model of the zoo's core.

Each file must pass onnx.checker, keep its interface, and agree with its own plan on the GPU and the CPU,
both in a default session and in one that forbids rounding activations.

    python scripts/tests/quantized.py target/release/oneplan ZOO [NAME ...] [--keep DIR]
"""

from __future__ import annotations

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime

DEVICES = ("gpu", "cpu")
FORMATS = ["f16", "int8", "int4"]
EXACT = {"session.qdq_matmulnbits_accuracy_level": "1"}


def run(*command: object) -> str:
    done = subprocess.run(
        [str(word) for word in command], capture_output=True, text=True, check=False
    )
    if done.returncode != 0:
        sys.exit(f"{' '.join(done.args)} failed:\n{done.stdout}{done.stderr}")
    return done.stdout


def tolerance_of(plan: str) -> float:
    """The error that the compiler allows, which it writes into every plan."""
    return float(json.loads(Path(plan).read_bytes())["tolerance"])


def session(model: Path, settings: dict[str, str]) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    for key, value in settings.items():
        options.add_session_config_entry(key, value)
    return onnxruntime.InferenceSession(str(model), options, providers=["CPUExecutionProvider"])


def first_output(peer: onnxruntime.InferenceSession, inputs: dict[str, Any]) -> np.ndarray:
    types = {"tensor(int32)": np.int32, "tensor(int64)": np.int64, "tensor(bool)": np.bool_}
    feeds: dict[str, Any] = {
        i.name: np.array(inputs[i.name], types[i.type]) for i in peer.get_inputs()
    }
    return np.asarray(peer.run(None, feeds)[0], np.float64)


def is_float(model: onnx.ModelProto) -> bool:
    matrices = [tensor for tensor in model.graph.initializer if len(tensor.dims) == 2]
    return all(
        tensor.data_type not in (onnx.TensorProto.INT8, onnx.TensorProto.UINT8)
        for tensor in matrices
    )


def judge(oneplan: Path, original: Path, form: str, folder: Path) -> None:
    cases, file = original.with_suffix(".jsonl"), folder / f"{original.stem}.{form}.onnx"
    run(oneplan, "quantize", original, "--to", form, "-o", file)
    onnx.checker.check_model(file, full_check=True)
    before, after = onnx.load(original), onnx.load(file)
    if (before.graph.input, before.graph.output) != (after.graph.input, after.graph.output):
        sys.exit(f"{file.name}: the interface changed")

    plan = run(oneplan, "compile", file).strip()
    printed = [
        run(oneplan, "run", plan, "--device", device, "--input", cases) for device in DEVICES
    ]
    played = [line for lines in printed for line in lines.splitlines()]
    ours = [np.array(json.loads(line)["outputs"]["logits"]) for line in played]
    inputs = [json.loads(line)["inputs"] for line in cases.read_text().splitlines()]
    for kind, settings in [("default", {}), ("exact", EXACT)]:
        peer = session(file, settings)
        theirs = [first_output(peer, case) for case in inputs] * len(DEVICES)
        error = np.max(
            [np.max(abs(a - b) / np.maximum(1, abs(b))) for a, b in zip(ours, theirs, strict=True)]
        )
        print(
            f"{file.name}: {file.stat().st_size} bytes, {error:.1e} from the {kind} session",
            flush=True,
        )
        if not error <= tolerance_of(plan):
            sys.exit(f"{file.name}: the plan and ONNX Runtime disagree")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("oneplan", type=Path)
    parser.add_argument("zoo", type=Path)
    parser.add_argument("names", nargs="*", help="judge only these models")
    parser.add_argument("--keep", type=Path, help="leave the files and their plans in this folder")
    args = parser.parse_args()
    named = [args.zoo / "core" / f"{name}.onnx" for name in args.names]
    paths = named or sorted(args.zoo.glob("core/*.onnx"))
    models = [path for path in paths if is_float(onnx.load(path))]
    if not models:
        sys.exit(f"{args.zoo} holds no core/*.onnx")
    with tempfile.TemporaryDirectory() as scratch:
        for model in models:
            for form in FORMATS:
                judge(args.oneplan.resolve(), model, form, args.keep or Path(scratch))


if __name__ == "__main__":
    main()
