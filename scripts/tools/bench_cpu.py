"""Times the CPU player beside native ONNX Runtime, on all cores.

    bench_cpu.py ONEPLAN MODEL.onnx [--cases N] [--length TOKENS] [--rounds R]

The sides take turns, and each one's best round counts.

One case is the median wall time of a call on a loaded model. ONNX Runtime is tried with every
power of two of threads.

Many cases are timed twice: on a loaded model, with arrays in and out, and then from loading the
model to the last answer. There oneplan's time includes starting its process, parsing cases and
printing answers, while ONNX Runtime gets its arrays ready-made. It is tried with its own threads,
with a case on each core, and with batches if the file takes them.
"""

from __future__ import annotations

import argparse
import json
import os
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from numpy.typing import NDArray

Case = dict[str, NDArray[Any]]
Sides = dict[str, Callable[[], float]]

CALLS = 100
BATCH = 4


def generated(model: Path, count: int, length: int) -> list[Case]:
    """Small random ids under full masks. oneplan can then neither skip nor reuse a row."""
    random = np.random.default_rng(0)

    def tensor(declared: onnxruntime.NodeArg) -> NDArray[Any]:
        sizes = enumerate(declared.shape)
        shape = [size if isinstance(size, int) else length if axis else 1 for axis, size in sizes]
        is_flag = "mask" in declared.name or "type" in declared.name
        values = random.integers(1, 2 if is_flag else 100, shape)
        return values.astype(declared.type.removeprefix("tensor(").removesuffix(")"))

    inputs = onnxruntime.InferenceSession(model).get_inputs()
    return [{declared.name: tensor(declared) for declared in inputs} for _ in range(count)]


def session_of(model: Path, threads: int) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    return onnxruntime.InferenceSession(model, options)


def milliseconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return 1000 * (time.perf_counter() - start)


def their_one(model: Path, cases: list[Case], threads: int) -> float:
    session = session_of(model, threads)
    times = [milliseconds(partial(session.run, None, case)) for case in cases]
    return statistics.median(times)


def their_many(session: onnxruntime.InferenceSession, cases: list[Case], workers: int) -> None:
    with ThreadPoolExecutor(workers) as pool:
        list(pool.map(lambda case: session.run(None, case), cases))


def their_loaded(model: Path, cases: list[Case], workers: int, threads: int) -> float:
    session = session_of(model, threads)
    their_many(session, cases[:CALLS], workers)
    return milliseconds(partial(their_many, session, cases, workers))


def their_whole(model: Path, cases: list[Case], workers: int, threads: int) -> float:
    return milliseconds(lambda: their_many(session_of(model, threads), cases, workers))


def batched(cases: list[Case], size: int) -> list[Case]:
    groups = [cases[first : first + size] for first in range(0, len(cases), size)]
    return [
        {name: np.concatenate([it[name] for it in group]) for name in group[0]} for group in groups
    ]


def as_lines(cases: list[Case]) -> str:
    inputs = ({name: x.tolist() for name, x in case.items()} for case in cases)
    return "\n".join(json.dumps({"inputs": it}) for it in inputs)


def report(title: str, sides: Sides, rounds: int, cases: int) -> None:
    """The first side is ours. Each gives the milliseconds that it took for so many cases."""
    times = np.min([[side() for side in sides.values()] for _ in range(rounds)], axis=0) / cases
    print(f"{title}: {times[1:].min() / times[0]:.2f} times as fast")
    for name, each in zip(sides, times, strict=True):
        print(f"  {name:32} {each:8.3f} ms a case")


def compare(oneplan: str, model: Path, folder: Path, cases: list[Case], rounds: int) -> None:
    cores, few = len(os.sched_getaffinity(0)), cases[:CALLS]
    print(f"{model.name}: {cores} cores, ONNX Runtime {onnxruntime.__version__}")
    subprocess.run([oneplan, "compile", model, "-o", folder], check=True, capture_output=True)
    plan = (folder / f"{model.stem}.plan.json", "--device", "cpu", "--input")
    files = {"few": few, "joined": batched(cases, len(cases)), "all": cases}
    for name, calls in files.items():
        (folder / f"{name}.jsonl").write_text(as_lines(calls))

    def our_loaded(name: str) -> float:
        options = ("--calls", str(len(files[name])), "--rounds", "1", "--json")
        command = (oneplan, "bench", *plan, folder / f"{name}.jsonl", *options)
        return float(json.loads(subprocess.check_output(command))["wall_ms"]["median"])

    def our_whole() -> float:
        command = (oneplan, "run", *plan, folder / "all.jsonl")
        return milliseconds(lambda: subprocess.run(command, check=True, stdout=subprocess.DEVNULL))

    one: Sides = {"oneplan": partial(our_loaded, "few")}
    for threads in sorted({cores, *(2**power for power in range(cores.bit_length()))}):
        one[f"ONNX Runtime, {threads} threads"] = partial(their_one, model, few, threads)
    report("one case", one, rounds, 1)

    ways = {"its own threads": (cases, 1, cores), "a case per core": (cases, cores, 1)}
    if all(isinstance(it.shape[0], str) for it in session_of(model, 1).get_inputs()):
        ways["a batch per core"] = (batched(cases, BATCH), cores, 1)

    def many(title: str, our_time: Callable[[], float], their_time: Callable[..., float]) -> None:
        theirs = {f"ONNX Runtime, {it}": partial(their_time, model, *ways[it]) for it in ways}
        report(f"{len(cases)} cases, {title}", {"oneplan": our_time, **theirs}, rounds, len(cases))

    many("loaded", partial(our_loaded, "joined"), their_loaded)
    many("from the start", our_whole, their_whole)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("oneplan")
    parser.add_argument("model", type=Path)
    parser.add_argument("--cases", type=int, default=1000)
    parser.add_argument(
        "--length", type=int, default=128, help="of dynamic axes other than the batch"
    )
    parser.add_argument("--rounds", type=int, default=3)
    given = parser.parse_args()
    cases = generated(given.model, given.cases, given.length)
    with tempfile.TemporaryDirectory() as folder:
        compare(given.oneplan, given.model, Path(folder), cases, given.rounds)


if __name__ == "__main__":
    main()
