"""Rewrites a BERT from the hub in the forms that ONNX Runtime Web runs fastest on WebGPU.

    python scripts/tools/tune_bert.py MODEL.onnx OUT 1x16,32x128

Graph capture needs every node on the GPU, so each file has one fixed size, int32 inputs and fused
operators. They keep the model's weights, so that `web/bench` can compare their answers with ours.
"""

from __future__ import annotations

import argparse
import itertools
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

INPUTS = ["input_ids", "attention_mask", "token_type_ids"]
EPSILON = 1e-12
CONTRIB = "com.microsoft"


def weights_of(model: onnx.ModelProto) -> dict[str, np.ndarray]:
    """By PyTorch's names. The exporter renames matrices, so each is found through its bias."""
    weights = {tensor.name: numpy_helper.to_array(tensor) for tensor in model.graph.initializer}
    matrices = {n.output[0]: n.input[1] for n in model.graph.node if n.op_type == "MatMul"}
    for node in model.graph.node:
        for bias, product in itertools.permutations(node.input, 2):
            if bias.endswith(".bias") and product in matrices:
                weights[bias.removesuffix("bias") + "weight"] = weights[matrices[product]]
    return weights


class Writer:
    def __init__(self, weights: dict[str, np.ndarray], half: bool) -> None:
        self.weights = weights
        self.floats = np.dtype(np.float16 if half else np.float32)
        self.nodes: list[onnx.NodeProto] = []
        self.tensors: list[TensorProto] = []

    def constant(self, array: np.ndarray) -> str:
        array = array.astype(self.floats) if array.dtype.kind == "f" else array
        self.tensors.append(numpy_helper.from_array(array, f"constant{len(self.tensors)}"))
        return self.tensors[-1].name

    def pair(self, layer: str) -> list[str]:
        return [self.constant(self.weights[f"{layer}.{part}"]) for part in ["weight", "bias"]]

    def node(self, op: str, *inputs: str, **attributes: Any) -> str:
        result = f"value{len(self.nodes)}"
        self.nodes.append(helper.make_node(op, inputs, [result], **attributes))
        return result

    def embeddings(self, length: int) -> str:
        words, types, places = (
            self.weights[f"embeddings.{kind}_embeddings.weight"]
            for kind in ["word", "token_type", "position"]
        )
        x = self.node("Gather", self.constant(words), "input_ids")
        x = self.node("Add", x, self.node("Gather", self.constant(types), "token_type_ids"))
        x = self.node("Add", x, self.constant(places[:length]))
        norm = self.pair("embeddings.LayerNorm")
        return self.node("LayerNormalization", x, *norm, epsilon=EPSILON)

    def penalty(self, batch: int, length: int) -> str:
        table = self.constant(np.array([-1e4, 0]))
        keys = self.node("Gather", table, "attention_mask")
        keys = self.node("Reshape", keys, self.constant(np.array([batch, 1, 1, length])))
        return self.node("Expand", keys, self.constant(np.array([batch, 1, length, length])))

    def attention(self, x: str, layer: str, penalty: str, heads: int, packed: bool) -> str:
        parts = [f"{layer}.{part}" for part in ["query", "key", "value"]]
        fused = {"num_heads": heads, "domain": CONTRIB}
        if packed:
            matrix, bias = (
                self.constant(np.concatenate([self.weights[f"{p}.{kind}"] for p in parts], -1))
                for kind in ["weight", "bias"]
            )
            return self.node("Attention", x, matrix, bias, "", "", penalty, **fused)
        projections = [
            self.node("Add", self.node("MatMul", x, matrix), bias)
            for matrix, bias in map(self.pair, parts)
        ]
        return self.node("MultiHeadAttention", *projections, "", "", penalty, **fused)

    def residual(self, x: str, branch: str, layer: str) -> str:
        matrix, bias = self.pair(f"{layer}.dense")
        operands = [self.node("MatMul", branch, matrix), x, *self.pair(f"{layer}.LayerNorm"), bias]
        return self.node("SkipLayerNormalization", *operands, epsilon=EPSILON, domain=CONTRIB)

    def model(self, batch: int, length: int, heads: int, packed: bool) -> onnx.ModelProto:
        x, penalty = self.embeddings(length), self.penalty(batch, length)
        for layer in (f"encoder.layer.{index}" for index in itertools.count()):
            if f"{layer}.output.dense.bias" not in self.weights:
                break
            read = self.attention(x, f"{layer}.attention.self", penalty, heads, packed)
            x = self.residual(x, read, f"{layer}.attention.output")
            matrix, bias = self.pair(f"{layer}.intermediate.dense")
            hidden = self.node("BiasGelu", self.node("MatMul", x, matrix), bias, domain=CONTRIB)
            x = self.residual(x, hidden, f"{layer}.output")
        shape = [batch, length, len(self.weights["embeddings.LayerNorm.bias"])]
        output = self.node("Cast", x, to=TensorProto.FLOAT)
        graph = helper.make_graph(
            self.nodes,
            "tuned",
            [helper.make_tensor_value_info(name, TensorProto.INT32, shape[:2]) for name in INPUTS],
            [helper.make_tensor_value_info(output, TensorProto.FLOAT, shape)],
            self.tensors,
        )
        opsets = [helper.make_opsetid("", 17), helper.make_opsetid(CONTRIB, 1)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=9)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("model", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("sizes", help="batch x tokens, such as 1x16,32x128")
    parser.add_argument("--heads", type=int, default=12)
    args = parser.parse_args()
    weights = weights_of(onnx.load(args.model))
    args.out.mkdir(parents=True, exist_ok=True)
    forms = itertools.product(args.sizes.split(","), ["f32", "f16"], ["apart", "packed"])
    for size, precision, projections in forms:
        batch, length = map(int, size.split("x"))
        writer = Writer(weights, half=precision == "f16")
        model = writer.model(batch, length, args.heads, packed=projections == "packed")
        onnx.save(model, args.out / f"{size}-{precision}-{projections}.onnx")


if __name__ == "__main__":
    main()
