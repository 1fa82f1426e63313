"""Exports scorers in seeded mixes of exporter, opset, optimiser, storage, interface and size,
and checks that oneplan gives ONNX Runtime's answers for each.

    python scripts/tests/sweep_exports.py ONEPLAN ZOO OUT [--count 60] [--seed 0]

A model that is already in OUT is not exported again.
"""

from __future__ import annotations

import argparse
import importlib
import logging
import random
import subprocess
import sys
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime as ort
import torch
from torch import Tensor, nn

BOUNDS = {"slots": 6, "letters": 8}
STORAGES = ["float", "float", "f16", "whole-f16", "int8", "dynamic", "nbits", "ternary", "external"]


@dataclass(frozen=True)
class Recipe:
    shape: dict[str, Any]
    exporter: str
    opset: int
    optimiser: str
    storage: str
    masks: str
    dtype: str
    batch: int
    dynamic: str
    shared_options: bool
    separate_embeddings: bool
    probabilities: bool


def draw(rng: random.Random) -> Recipe:
    exporter = rng.choice(["torchscript", "torchscript", "unfolded", "dynamo", "dynamo-raw"])
    dynamo, storage = exporter.startswith("dynamo"), rng.choice(STORAGES)
    heads, head_size = rng.choice([(1, 32), (2, 16), (4, 8), (2, 48)])
    if storage != "ternary":
        heads, head_size = rng.choice([(heads, head_size), (3, 5), (4, 4), (1, 7)])
    dynamic = rng.choice(["none", "none", "batch", "all" if dynamo else "batch"])
    shape = {
        "width": heads * head_size,
        "heads": heads,
        "layers": rng.choice([0, 1, 1, 2]),
        "context_len": 20 if dynamic == "all" else rng.choice([4, 9, 20]),
        "slots": rng.choice([1, 2, 4]),
        "option_len": rng.choice([1, 4, 6]),
        "activation": rng.choice(["relu", "gelu"]),
        "norm_first": rng.random() < 0.6,
    }
    return Recipe(
        shape=shape,
        exporter=exporter,
        opset=rng.choice([18, 20, 21, 23] if dynamo else [11, 12, 13, 14, 16, 17, 18, 20]),
        optimiser=rng.choice(["none", "none", "basic", "extended", "onnxsim"]),
        storage=storage,
        masks=rng.choice(["ids", "ids", "explicit", "none"]),
        dtype=rng.choice(["int32", "int64"]),
        batch=rng.choice([1, 1, 2, 4]) if dynamic == "none" else 2,
        dynamic=dynamic,
        shared_options=rng.random() < 0.25,
        separate_embeddings=rng.random() < 0.3,
        probabilities=rng.random() < 0.3,
    )


class PlainEncoder(nn.Module):
    """An encoder stack written out by hand, which opsets before 14 can export."""

    def __init__(self, stack: nn.TransformerEncoder) -> None:
        super().__init__()
        self.layers = stack.layers

    @staticmethod
    def attend(attention: Any, x: Tensor, hidden: Tensor | None) -> Tensor:
        fused = nn.functional.linear(x, attention.in_proj_weight, attention.in_proj_bias)
        split = (x.shape[0], x.shape[1], attention.num_heads, attention.head_dim)
        q, k, v = (part.reshape(split).transpose(1, 2) for part in fused.chunk(3, dim=-1))
        scores = q @ k.transpose(-1, -2) * attention.head_dim**-0.5
        if hidden is not None:
            scores = scores.masked_fill(hidden[:, None, None, :], float("-inf"))
        mixed: Tensor = attention.out_proj(
            (scores.softmax(-1) @ v).transpose(1, 2).reshape(x.shape)
        )
        return mixed

    def forward(self, x: Tensor, src_key_padding_mask: Tensor | None) -> Tensor:
        layer: Any
        for layer in self.layers:
            if layer.norm_first:
                x = x + self.attend(layer.self_attn, layer.norm1(x), src_key_padding_mask)
                x = x + layer.linear2(layer.activation(layer.linear1(layer.norm2(x))))
            else:
                x = layer.norm1(x + self.attend(layer.self_attn, x, src_key_padding_mask))
                x = layer.norm2(x + layer.linear2(layer.activation(layer.linear1(x))))
        return x


class Variant(nn.Module):
    """The zoo's scorer behind the interface that a recipe asks for."""

    def __init__(self, scorer: Any, recipe: Recipe) -> None:
        super().__init__()
        self.recipe, shape = recipe, scorer.Shape(**recipe.shape)
        self.first = scorer.seeded(shape, 1).model
        self.second = scorer.seeded(shape, 2).model if recipe.separate_embeddings else self.first
        if recipe.opset < 14 and shape.layers:
            self.first.encoder = PlainEncoder(self.first.encoder)
            self.second.option_encoder = PlainEncoder(self.second.option_encoder)

    def forward(self, context: Tensor, options: Tensor, legal: Tensor, *masks: Tensor) -> Any:
        if self.recipe.masks == "none":
            encoded, pooled = self.unmasked(context, options)
            present = None
        else:
            present, spelled = masks or (context.ne(0), options.ne(0))
            encoded = self.first.context(context, present)
            pooled = self.second.options(options, spelled)
        pooled = pooled.to(encoded.dtype)
        if self.recipe.shared_options:
            pooled = pooled.expand(context.shape[0], -1, -1)
        logits = self.score(encoded, present, pooled).masked_fill(legal == 0, -30000.0)
        return (logits, logits.softmax(-1)) if self.recipe.probabilities else logits

    def unmasked(self, context: Tensor, options: Tensor) -> tuple[Tensor, Tensor]:
        encoded, tokens = self.first.placed(context), self.second.placed(options.flatten(0, 1))
        if self.first.deep:
            encoded = self.first.encoder(encoded, src_key_padding_mask=None)
            tokens = self.second.option_encoder(tokens, src_key_padding_mask=None)
        return encoded, tokens.mean(1).reshape(options.shape[0], options.shape[1], tokens.shape[2])

    def score(self, context: Tensor, present: Tensor | None, options: Tensor) -> Tensor:
        head = self.first.head
        context, query = head.context_norm(context), head.query(head.option_norm(options))
        affinity = query @ head.key(context).transpose(1, 2) / head.root
        if present is not None:
            affinity = affinity.masked_fill(~present[:, None, :], -30000.0)
        logits: Tensor = (query * (affinity.softmax(-1) @ head.value(context))).sum(-1) / head.root
        return logits


def export(recipe: Recipe, path: Path) -> None:
    scorer, dynamo = importlib.import_module("scorer"), recipe.exporter.startswith("dynamo")
    sizes = [recipe.shape[name] for name in ("context_len", "slots", "option_len")]
    length, slots, letters = (11, 3, 5) if recipe.dynamic == "all" else sizes
    owners = 1 if recipe.shared_options else recipe.batch
    shapes = [(recipe.batch, length), (owners, slots, letters), (recipe.batch, slots)]
    example = [torch.ones(shape, dtype=getattr(torch, recipe.dtype)) for shape in shapes]
    axes = [
        {0: "batch", 1: "length"},
        {0: "batch", 1: "slots", 2: "letters"},
        {0: "batch", 1: "slots"},
    ]
    kept = {"none": [], "batch": ["batch"], "all": ["batch", "length", "slots", "letters"]}
    axes = [{at: name for at, name in own.items() if name in kept[recipe.dynamic]} for own in axes]
    if recipe.shared_options:
        axes[1].pop(0, None)
    names = list(scorer.INPUTS)
    if recipe.masks == "explicit":
        example += [example[0] > 0, example[1] > 0]
        names += ["context_mask", "option_token_mask"]
        axes += axes[:2]
    how: dict[str, Any] = {"dynamic_axes": dict(zip(names, axes, strict=True))}
    if dynamo:
        dims = {name: torch.export.Dim(name, max=20) for name in kept["all"]}
        named = [{at: dims[name] for at, name in own.items()} for own in axes]
        how = {"optimize": recipe.exporter == "dynamo", "external_data": False, "verbose": False}
        if recipe.dynamic != "none":
            how["dynamic_shapes"] = (*named[:3], *([tuple(named[3:])] if named[3:] else []))
    elif recipe.exporter == "unfolded":
        how |= {"do_constant_folding": False, "keep_initializers_as_inputs": True}
    model = Variant(scorer, recipe).eval()
    if recipe.storage == "whole-f16":
        model.half()
    torch.onnx.export(
        model,
        tuple(example),
        path,
        input_names=names,
        opset_version=recipe.opset,
        dynamo=dynamo,
        **how,
    )


def optimise(recipe: Recipe, path: Path) -> None:
    build, levels = importlib.import_module("build"), ort.GraphOptimizationLevel
    if recipe.optimiser == "onnxsim":
        onnx.save(importlib.import_module("onnxsim").simplify(onnx.load(path))[0], path)
    elif recipe.optimiser != "none":
        build.optimised(getattr(levels, f"ORT_ENABLE_{recipe.optimiser.upper()}"))(path)


def store(recipe: Recipe, path: Path) -> None:
    build, rewrites = importlib.import_module("build"), importlib.import_module("rewrites")
    edits = {
        "f16": rewrites.f16_weights,
        "int8": rewrites.int8_per_axis,
        "ternary": rewrites.ternary,
    }
    steps = {name: build.edited(edit, lambda _: None) for name, edit in edits.items()}
    steps["dynamic"] = build.dynamic_int8(per_channel=recipe.batch > 1)
    steps |= {"nbits": build.four_bits, "external": build.external}
    steps.get(recipe.storage, lambda _: None)(path)


def upcast(model: onnx.ModelProto) -> None:
    """The f32 graph by which a half-precision graph is judged."""
    half, single = onnx.TensorProto.FLOAT16, onnx.TensorProto.FLOAT
    attributes = [attribute for node in model.graph.node for attribute in node.attribute]
    for tensor in [*model.graph.initializer, *(a.t for a in attributes if a.HasField("t"))]:
        if tensor.data_type == half:
            values = onnx.numpy_helper.to_array(tensor).astype(np.float32)
            tensor.CopyFrom(onnx.numpy_helper.from_array(values, tensor.name))
    for attribute in attributes:
        if attribute.name == "to" and attribute.i == half:
            attribute.i = single
    for value in [*model.graph.input, *model.graph.output]:
        if value.type.tensor_type.elem_type == half:
            value.type.tensor_type.elem_type = single
    del model.graph.value_info[:]


def make(recipe: Recipe, path: Path) -> None:
    build, rewrites = importlib.import_module("build"), importlib.import_module("rewrites")
    for step in (export, optimise, store):
        step(recipe, path)
    model = onnx.load(path)
    for rewrite in (rewrites.float_activations, rewrites.full_attention_masks):
        rewrite(model)
    if recipe.storage == "whole-f16":
        upcast(model)
    build.write_lines(path.with_suffix(".jsonl"), build.answered(build.session(model), 8, 0))


def failure(oneplan: Path, path: Path) -> str:
    plan, cases = path.with_suffix(".plan.json"), path.with_suffix(".jsonl")
    inputs = onnx.load(path, load_external_data=False).graph.input
    axes = {dim.dim_param for value in inputs for dim in value.type.tensor_type.shape.dim}
    bounds = [f"--dim={name}={most}" for name, most in BOUNDS.items() if name in axes]
    commands: list[list[str | Path]] = [
        ["compile", path, *bounds],
        ["verify", plan, "--input", cases],
    ]
    for command in commands:
        done = subprocess.run([oneplan, *command], capture_output=True, text=True, check=False)
        if done.returncode:
            return done.stdout + done.stderr
    return ""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("oneplan", "zoo", "out"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--count", type=int, default=60)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    sys.path.insert(0, str(arguments.zoo / "make"))
    arguments.out.mkdir(parents=True, exist_ok=True)
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    ort.set_default_logger_severity(4)

    passed = failed = unmade = 0
    for seed in range(arguments.seed, arguments.seed + arguments.count):
        recipe, path = draw(random.Random(seed)), arguments.out / f"{seed}.onnx"
        try:
            if not path.with_suffix(".jsonl").exists():
                make(recipe, path)
        except Exception as error:  # noqa: BLE001 - the other tools reject some mixes, each its own way
            unmade += 1
            path.unlink(missing_ok=True)
            print(f"{seed}: no such model can be made or run: {str(error)[:150]!r}", flush=True)
            continue
        if problem := failure(arguments.oneplan, path):
            print(f"{seed}: {recipe}\n{problem}", flush=True)
        passed, failed = passed + (not problem), failed + bool(problem)
    print(f"{passed} passed, {failed} failed, {unmade} skipped")
    sys.exit(failed > 0 or passed == 0)


if __name__ == "__main__":
    main()
