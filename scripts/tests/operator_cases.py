"""Writes operator tests for the reference interpreter: NAME.onnx, with its numbers in NAME.json.

    operator_cases.py spec DIR       the ONNX project's node tests, from the onnx package
    operator_cases.py runtime DIR    fused and old operators, with ONNX Runtime's answers

`cargo test --test read` runs the second kind from tests/operators, and the first kind from
$ONEPLAN_NODE_TESTS when ignored tests are included.
"""

from __future__ import annotations

import argparse
import json
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
from numpy.typing import NDArray
from onnx import helper, numpy_helper
from onnx.backend.test.case.node import collect_testcases

Array = NDArray[Any]
MICROSOFT = "com.microsoft"
RANDOM = np.random.default_rng(0)


def encoded(tensor: Array | onnx.TensorProto) -> dict[str, object]:
    """Numbers as text, because JSON has no NaN or infinity."""
    array = (
        numpy_helper.to_array(tensor)
        if isinstance(tensor, onnx.TensorProto)
        else np.asarray(tensor)
    )
    kind = array.dtype.name
    if kind == "bool" or "int" in kind:
        values = [str(int(value)) for value in array.ravel()]
    else:
        values = [str(value) for value in array.astype(np.float32).ravel()]
    return {"type": kind, "shape": array.shape, "values": " ".join(values)}


def write(
    path: Path, model: onnx.ModelProto, inputs: Sequence[Any], outputs: Sequence[Any]
) -> None:
    numbers = {"inputs": [encoded(x) for x in inputs], "outputs": [encoded(x) for x in outputs]}
    path.with_suffix(".onnx").write_bytes(model.SerializeToString())
    path.with_suffix(".json").write_text(json.dumps(numbers) + "\n")


def write_spec(folder: Path) -> None:
    """Every test of one node. The Rust side tells the operators that it claims from the rest."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        cases = collect_testcases(None)  # type: ignore[arg-type, unused-ignore]
    for case in cases:
        if case.model is None or not case.data_sets or len(case.model.graph.node) != 1:
            continue
        values = [*case.model.graph.input, *case.model.graph.output]
        types = [value.type.tensor_type.elem_type for value in values]
        numeric = not {onnx.TensorProto.UNDEFINED, onnx.TensorProto.STRING} & set(types)
        inputs, outputs = case.data_sets[0] if numeric else ([], [])
        operator = case.model.graph.node[0].op_type
        if operator == "LayerNormalization":
            # Every test also asks for the statistics that only training uses.
            del case.model.graph.output[1:]
            outputs = outputs[:1]
        if operator == "Not":
            # Its tests have opset 1, and it has never changed.
            case.model.opset_import[0].version = 11
        write(folder / f"{operator}-{case.name}", case.model, inputs, outputs)


def floats(*shape: int) -> Array:
    return RANDOM.standard_normal(shape).astype(np.float32).round(2)


def ints(dtype: type, low: int, high: int, *shape: int) -> Array:
    return np.asarray(RANDOM.integers(low, high, shape)).astype(dtype)


@dataclass
class Case:
    """One node. A tensor wrapped in a list is an initializer, and None is an omitted input.

    Naming "scale" or "zero" sends the first operand through DynamicQuantizeLinear.
    """

    name: str
    op: str
    operands: list[Array | list[Array] | str | None]
    attributes: dict[str, Any] = field(default_factory=dict)
    domain: str = MICROSOFT
    opset: int = 17
    outputs: tuple[str, ...] = ("y",)

    def inputs(self) -> dict[str, Array]:
        return {f"x{i}": x for i, x in enumerate(self.operands) if isinstance(x, np.ndarray)}

    def model(self) -> onnx.ModelProto:
        names = ["" if x is None else f"x{i}" for i, x in enumerate(self.operands)]
        names = [
            x if isinstance(x, str) else name for name, x in zip(names, self.operands, strict=True)
        ]
        nodes = []
        if "scale" in names:
            nodes.append(
                helper.make_node("DynamicQuantizeLinear", ["x0"], ["codes", "scale", "zero"])
            )
            names[0] = "codes"
        nodes.append(
            helper.make_node(self.op, names, self.outputs, domain=self.domain, **self.attributes)
        )
        declared = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
            for name, x in self.inputs().items()
        ]
        stored = [
            numpy_helper.from_array(x[0], n)
            for n, x in zip(names, self.operands, strict=True)
            if isinstance(x, list)
        ]
        results = [
            onnx.ValueInfoProto(name=name) for name in self.outputs if name not in ("", "unused")
        ]
        graph = helper.make_graph(nodes, self.name, declared, results, stored)
        opsets = [helper.make_opsetid("", self.opset), helper.make_opsetid(MICROSOFT, 1)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=10)


def old_opsets() -> Iterator[Case]:
    def old(name: str, op: str, operands: list[Any], opset: int = 11, **attributes: Any) -> Case:
        return Case(name, op, operands, attributes, "", opset)

    yield old("softmax-11-default-axis", "Softmax", [floats(2, 3, 2)])
    yield old("softmax-11-negative-axis", "Softmax", [floats(2, 3, 2)], axis=-2)
    yield old("softmax-13-default-axis", "Softmax", [floats(2, 3, 2)], 13)
    yield old("reduce-sum-12-axes", "ReduceSum", [floats(2, 3, 2)], 12, axes=[1])
    yield old("reduce-sum-13-no-axes", "ReduceSum", [floats(2, 3), [ints(np.int64, 0, 1, 0)]], 13)
    yield old("reduce-mean-17-axes", "ReduceMean", [floats(2, 3, 2)], 17, axes=[-1, 0], keepdims=0)
    yield old("squeeze-11-axes", "Squeeze", [floats(1, 3, 1)], axes=[2])
    yield old("squeeze-13-batch-of-one", "Squeeze", [floats(1, 3, 1)], 13)
    yield old("unsqueeze-11-axes", "Unsqueeze", [floats(2, 3)], axes=[-1, 0])
    yield old("slice-9", "Slice", [floats(3, 4)], 9, starts=[1], ends=[-1], axes=[1])
    yield old("clip-9", "Clip", [floats(8)], 9, min=-0.5, max=0.25)
    yield old("layer-norm-14", "LayerNormalization", [floats(2, 4), [floats(4)], [floats(4)]], 14)
    yield old(
        "layer-norm-near-800", "LayerNormalization", [floats(2, 40) * 8 + 800, [floats(40)]], 17
    )
    yield old(
        "dequantize-square", "DequantizeLinear", [[ints(np.int8, -9, 9, 3, 3)], [floats(3)]], 13
    )
    blocked = [[ints(np.uint8, 0, 99, 5, 5)], [floats(3, 5)], [ints(np.uint8, 0, 99, 3, 5)]]
    yield old("dequantize-partial-block", "DequantizeLinear", blocked, 21, axis=0, block_size=2)
    yield Case(
        "split-11-sizes", "Split", [floats(2, 5)], {"axis": 1, "split": [2, 3]}, "", 11, ("a", "b")
    )


def fused_layers() -> Iterator[Case]:
    extremes = np.array([-1000, -3, -0.1, 0, 0.5, 1000], np.float32)
    yield Case("gelu", "Gelu", [extremes])
    yield Case("bias-gelu", "BiasGelu", [floats(2, 4), [floats(4)]])
    yield Case("fast-gelu", "FastGelu", [extremes, [floats(6)]])
    yield Case("quick-gelu", "QuickGelu", [extremes])
    gemm = {"activation": "Relu", "alpha": 0.5, "beta": 2.0, "transB": 1}
    yield Case("fused-gemm", "FusedGemm", [floats(3, 3), [floats(3, 3)], [floats(3)]], gemm)
    flags = {"transBatchA": 1, "transBatchB": 1, "transA": 1, "alpha": 0.25}
    yield Case("fused-matmul", "FusedMatMul", [floats(2, 2, 2, 2), floats(2, 2, 2, 2)], flags)
    yield Case("fused-matmul-vector", "FusedMatMul", [floats(3), floats(2, 3)], {"transB": 1})
    skip: list[Any] = [floats(2, 3, 4), floats(1, 3, 4), [floats(4)], [floats(4)], [floats(4)]]
    yield Case("skip-layer-norm", "SkipLayerNormalization", skip, outputs=("y", "", "", "sum"))
    ids = [ints(np.int32, 0, 5, 2, 3), ints(np.int32, 0, 2, 2, 3)]
    tables = [[floats(5, 4)], [floats(6, 4)], [floats(2, 4)], [floats(4)], [floats(4)]]
    mask = np.array([[1, 0, 1], [1, 1, 1]], np.int32)
    embed: list[Any] = [*ids, *tables, mask]
    yield Case("embed-layer-norm", "EmbedLayerNormalization", embed, outputs=("y", "unused", "sum"))


def fused_attention() -> Iterator[Case]:
    keys = np.array([[1, 0, 1], [1, 1, 0]], np.int32)
    for name, mask in {"none": None, "keys": keys}.items():
        merged: list[Any] = [floats(2, 3, 4), [floats(4, 12)], [floats(12)], mask]
        yield Case(f"attention-mask-{name}", "Attention", merged, {"num_heads": 2})
    uneven: list[Any] = [
        floats(2, 3, 4),
        [floats(4, 10)],
        [floats(10)],
        None,
        None,
        floats(1, 2, 3, 3),
    ]
    sizes = {"num_heads": 2, "qkv_hidden_sizes": [4, 4, 2], "scale": 0.3}
    yield Case("attention-bias", "Attention", uneven, sizes)
    separate: list[Any] = [floats(2, 2, 4), floats(2, 3, 4), floats(2, 3, 6), [floats(14)], keys]
    yield Case(
        "multi-head-attention",
        "MultiHeadAttention",
        separate,
        {"num_heads": 2, "mask_filter_value": -2.0},
    )


def packed_matmuls() -> Iterator[Case]:
    k, n, block, blocks = 40, 3, 16, 3
    for bits, zeros in [
        (2, "packed"),
        (4, "default"),
        (4, "packed"),
        (4, "float"),
        (8, "default"),
        (8, "packed"),
    ]:
        points = {
            "default": None,
            "packed": [ints(np.uint8, 0, 256, n, -(-blocks * bits // 8))],
            "float": [floats(n, blocks)],
        }
        codes = ints(np.uint8, 0, 256, n, blocks, block * bits // 8)
        operands: list[Any] = [
            floats(2, k),
            [codes],
            [floats(n, blocks) / 64],
            points[zeros],
            None,
            [floats(n)],
        ]
        yield Case(
            f"matmul-{bits}-bits-{zeros}",
            "MatMulNBits",
            operands,
            {"K": k, "N": n, "bits": bits, "block_size": block},
        )
    # Whole numbers from 0 to 255 quantize exactly, so ONNX Runtime's rounding changes nothing.
    exact = np.array([[0, 255, 7], [31, 2, 100]], np.float32)
    dynamic: list[Any] = [
        exact,
        [ints(np.uint8, 0, 99, 3, 3)],
        [floats(3)],
        [ints(np.uint8, 0, 99, 3)],
        [floats(3)],
    ]
    yield Case("dynamic-quantize-matmul", "DynamicQuantizeMatMul", dynamic)
    _, weights, scales, zeros, bias = dynamic
    yield Case(
        "matmul-integer-to-float",
        "MatMulIntegerToFloat",
        [exact, weights, "scale", scales, "zero", zeros, bias],
    )
    merged: list[Any] = [
        exact[None],
        [ints(np.uint8, 0, 9, 3, 6)],
        [floats(6)],
        "scale",
        [floats(6) / 999],
    ]
    masked = [*merged, np.array([[1, 1]], np.int32), "zero", [ints(np.uint8, 0, 9, 6)]]
    yield Case("quantized-attention", "QAttention", masked, {"num_heads": 1})


def write_runtime(folder: Path) -> None:
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    for case in [*old_opsets(), *fused_layers(), *fused_attention(), *packed_matmuls()]:
        model, inputs = case.model(), case.inputs()
        outputs = onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, inputs)
        write(folder / case.name, model, list(inputs.values()), outputs)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("kind", choices=["spec", "runtime"])
    parser.add_argument("folder", type=Path)
    arguments = parser.parse_args()
    arguments.folder.mkdir(parents=True, exist_ok=True)
    (write_spec if arguments.kind == "spec" else write_runtime)(arguments.folder)


if __name__ == "__main__":
    main()
