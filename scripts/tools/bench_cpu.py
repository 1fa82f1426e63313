"""Times `oneplan run --device cpu` beside native ONNX Runtime, on the same cases and all cores.

    bench_cpu.py ONEPLAN MODEL.onnx [--cases N] [--length TOKENS] [--rounds R]

Each side is timed from loading the model to its last answer, and the best round counts. oneplan's
time includes parsing cases and printing answers; ONNX Runtime gets its arrays ready-made, and is
tried both with its own threads and with one case per core.
"""

from __future__ import annotations

import argparse
import json
import os
import resource
import subprocess
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from numpy.typing import NDArray

Case = dict[str, NDArray[Any]]


def generated(model: Path, count: int, length: int) -> list[Case]:
    """Small random ids under full masks. Neither side's work depends on the values."""
    random = np.random.default_rng(0)

    def tensor(declared: onnxruntime.NodeArg) -> NDArray[Any]:
        sizes = enumerate(declared.shape)
        shape = [size if isinstance(size, int) else length if axis else 1 for axis, size in sizes]
        is_flag = "mask" in declared.name or "type" in declared.name
        values = random.integers(1, 2 if is_flag else 100, shape)
        return values.astype(declared.type.removeprefix("tensor(").removesuffix(")"))

    inputs = onnxruntime.InferenceSession(model).get_inputs()
    return [{declared.name: tensor(declared) for declared in inputs} for _ in range(count)]


def run_onnx_runtime(model: Path, cases: list[Case], workers: int, threads: int) -> None:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(model, options)
    with ThreadPoolExecutor(workers) as pool:
        list(pool.map(lambda case: session.run(None, case), cases))


def processor_seconds() -> float:
    usages = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return sum(usage.ru_utime + usage.ru_stime for usage in usages)


def timed(work: Callable[[], object]) -> tuple[float, float]:
    wall, processor = time.perf_counter(), processor_seconds()
    work()
    return time.perf_counter() - wall, processor_seconds() - processor


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("oneplan", type=Path)
    parser.add_argument("model", type=Path)
    parser.add_argument("--cases", type=int, default=1000)
    parser.add_argument(
        "--length", type=int, default=128, help="of dynamic axes other than the batch"
    )
    parser.add_argument("--rounds", type=int, default=3)
    given = parser.parse_args()
    model, cores = given.model, len(os.sched_getaffinity(0))
    cases = generated(model, given.cases, given.length)
    lines = [
        json.dumps({"inputs": {name: x.tolist() for name, x in case.items()}}) for case in cases
    ]

    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(
            [given.oneplan, "compile", model, "-o", folder], check=True, capture_output=True
        )
        command = [given.oneplan, "run", Path(folder, f"{model.stem}.plan.json"), "--device", "cpu"]
        text = "\n".join(lines)
        sides: dict[str, Callable[[], object]] = {
            "oneplan": lambda: subprocess.run(
                command, input=text, text=True, check=True, stdout=subprocess.DEVNULL
            ),
            "ONNX Runtime, its own threads": lambda: run_onnx_runtime(model, cases, 1, cores),
            "ONNX Runtime, a case per core": lambda: run_onnx_runtime(model, cases, cores, 1),
        }
        rounds = [[timed(work) for work in sides.values()] for _ in range(given.rounds)]

    print(
        f"{model.name}: {len(cases)} cases, {cores} cores, ONNX Runtime {onnxruntime.__version__}"
    )
    for name, times in zip(sides, zip(*rounds, strict=True), strict=True):
        wall, processor = min(times)
        print(
            f"{name:30} {wall:7.2f} s wall {processor:7.2f} s CPU {1000 * wall / len(cases):7.2f} ms a case"
        )


if __name__ == "__main__":
    main()
