"""Measures the table of docs/quantization.md, and fails if a row misses its target.

Calibration sees at most the first 1,024 positions, and the measurement only the others. Each
file's plan plays them all, and a default ONNX Runtime session must agree with it on a sample.

    python scripts/tests/quantization_table.py target/release/oneplan ZOO [--model small] [--chart FILE.svg]
"""

from __future__ import annotations

import argparse
import json
import math
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from quantized import first_output, run, session, tolerance_of

CALIBRATION = 1024
PEER_SAMPLE = 64


@dataclass
class Row:
    name: str
    size: float
    error: float
    changed: float  # percent


METHODS = {
    "f16": ("f16", False),
    "int8": ("int8", False),
    "int8, calibrated": ("int8", True),
    "int4": ("int4", False),
    "int4, calibrated": ("int4", True),
}
TARGETS = [
    Row("f16", 15.0e6, math.inf, 100),
    Row("int8", 7.9e6, 0.010, 0.3),
    Row("int8, calibrated", 7.9e6, 0.005, 0.2),
    Row("int4, calibrated", 4.6e6, 0.053, 1.5),
]
# ONNX Runtime's own quantizers on large.onnx, over all positions.
BASELINES = [
    Row("quantize_dynamic", 7_817_427, 0.035, 100 * 181 / 17325),
    Row("quantize_dynamic, weights only", 7_817_427, 0.020, 100 * 105 / 17325),
    Row("MatMulNBitsQuantizer", 7_269_649, 0.106, 100 * 529 / 17325),
]


def encoded(line: str) -> dict[str, object]:
    def ids(text: str | None) -> list[int]:
        return [0] * 8 if text is None else [byte + 1 for byte in text.encode()]

    case = json.loads(line)
    return {
        "context_ids": [ids(case["context"])],
        "option_ids": [[ids(option) for option in case["options"]]],
        "option_mask": [[option is not None for option in case["options"]]],
    }


def measured(
    name: str, file: Path, plan: str, played: str, positions: list[str], expected: np.ndarray
) -> Row:
    found = np.concatenate([json.loads(line)["outputs"]["logits"] for line in played.splitlines()])
    peer = session(file, {})
    theirs = np.concatenate([first_output(peer, encoded(line)) for line in positions[:PEER_SAMPLE]])
    gap = np.max(abs(found[:PEER_SAMPLE] - theirs) / np.maximum(1, abs(theirs)))
    if not gap <= tolerance_of(plan):
        sys.exit(f"{file.name}: the plan and ONNX Runtime differ by {gap}")
    legal = expected > np.finfo(np.float32).min
    error = math.sqrt(np.mean((found[legal] - expected[legal]) ** 2))
    changed = int(np.sum(found.argmax(1) != expected.argmax(1)))
    row = Row(name, file.stat().st_size, error, 100 * changed / len(positions))
    print(
        f"| {name} | {row.size:,} | {error:.4f} | {changed} ({row.changed:.2f}%) | {gap:.0e} |",
        flush=True,
    )
    return row


def chart(rows: list[Row]) -> str:
    def x(megabytes: float) -> float:
        return round(60 + megabytes * 36, 1)

    def y(percent: float) -> float:
        return round(320 - percent * 80, 1)

    def text(
        left: float, top: float, words: str, anchor: str = "start", colour: str = "#333"
    ) -> str:
        return f'<text x="{left}" y="{top + 4:.1f}" text-anchor="{anchor}" fill="{colour}">{words}</text>'

    parts = ['<rect width="660" height="370" fill="#fff"/>', text(x(0), 18, "Changed moves")]
    for percent in range(4):
        parts.append(f'<path d="M{x(0)} {y(percent)}H{x(16)}" stroke="#ddd"/>')
        parts.append(text(x(0) - 8, y(percent), f"{percent}%", "end"))
    parts += [text(x(size), y(0) + 16, str(size), "middle") for size in range(0, 17, 2)]
    parts.append(text(x(8), y(0) + 36, "File size in MB", "middle"))
    for line, (maker, colour, points) in enumerate(
        [("oneplan", "#0b62c4", rows), ("ONNX Runtime", "#b3501a", BASELINES)]
    ):
        parts.append(text(x(16), 18 + 18 * line, f"● {maker}", "end", colour))
        for row in points:
            left, top, side = (
                x(row.size / 1e6),
                y(row.changed),
                -1 if "calibrated" in row.name else 1,
            )
            parts.append(f'<circle cx="{left}" cy="{top}" r="4" fill="{colour}"/>')
            parts.append(
                text(left + 9 * side, top, row.name, "start" if side > 0 else "end", colour)
            )
    head = '<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 660 370" font-family="sans-serif" font-size="13">'
    return "\n".join([head, *parts, "</svg>\n"])


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("oneplan", type=Path)
    parser.add_argument("zoo", type=Path)
    parser.add_argument("--model", choices=["large", "small"], default="large")
    parser.add_argument("--chart", type=Path, help="draw size against changed moves")
    parser.add_argument("--keep", type=Path, help="leave the quantized files in this folder")
    args = parser.parse_args()
    oneplan, model = args.oneplan.resolve(), args.zoo / "connect4" / f"{args.model}.onnx"
    positions = model.with_name("positions.jsonl").read_text().splitlines()
    expected = np.load(model.with_suffix(".logits.npy"))

    rows = {}
    print(
        "| Format | Bytes | Logit error | Changed moves | From ONNX Runtime |\n|---|---|---|---|---|"
    )
    with tempfile.TemporaryDirectory() as scratch:
        cases, rest = Path(scratch, "calibration.jsonl"), Path(scratch, "rest.jsonl")
        rest.write_text("\n".join(positions[CALIBRATION:]))
        cases.write_text("\n".join(positions[:CALIBRATION]))
        for name, (form, calibrated) in METHODS.items():
            file = (args.keep or Path(scratch)) / f"{args.model}.{name.replace(', ', '-')}.onnx"
            flags = ["--calibration", cases] if calibrated else []
            run(oneplan, "quantize", model, "--to", form, "-o", file, *flags)
            plan = run(oneplan, "compile", file).strip()
            played = run(oneplan, "run", plan, "--input", rest)
            rows[name] = measured(
                name, file, plan, played, positions[CALIBRATION:], expected[CALIBRATION:]
            )
    if args.chart:
        args.chart.write_text(chart(list(rows.values())), encoding="utf-8")
    for target in TARGETS if args.model == "large" else []:
        row = rows[target.name]
        if not (
            row.size <= target.size and row.error <= target.error and row.changed <= target.changed
        ):
            sys.exit(f"{row} misses its target, {target}")


if __name__ == "__main__":
    main()
