"""Checks oneplan against ONNX Runtime on BERT-family encoders and GPT-2.

    python scripts/tests/public_models.py hub ONEPLAN OUT [NAME ...] [--dynamo]
    python scripts/tests/public_models.py seeded tests/models

`hub` fetches public models, exports those that have no ONNX file, and verifies their plans on real
sentences at lengths 1 to 512 and batches 1 to 32. `seeded` rewrites the tests' tiny ones.
"""

from __future__ import annotations

import argparse
import json
import logging
import shutil
import subprocess
import sys
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime as ort
import torch
import transformers
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from onnx import helper
from tokenizers import Tokenizer

Feed = dict[str, NDArray[np.int64]]

INPUTS = ["input_ids", "attention_mask", "token_type_ids"]
CLASSIFIER = "AutoModelForSequenceClassification"
DECODER = "AutoModelForCausalLM"
# Each model's repository, and its published ONNX file or the class to export it with.
MODELS = {
    "minilm": ("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"),
    "minilm-int8": ("Xenova/all-MiniLM-L6-v2", "onnx/model_quantized.onnx"),
    "reranker": ("cross-encoder/ms-marco-MiniLM-L6-v2", CLASSIFIER),
    "sentiment": ("distilbert/distilbert-base-uncased-finetuned-sst-2-english", CLASSIFIER),
    "e5": ("intfloat/e5-small-v2", "AutoModel"),
    "ner": ("dslim/bert-base-NER", "AutoModelForTokenClassification"),
    "roberta": ("FacebookAI/roberta-base", "AutoModel"),
    "distilgpt2": ("distilbert/distilgpt2", DECODER),
    "gpt2": ("openai-community/gpt2", DECODER),
}
# (batch, length)
SIZES = [(1, 1), (1, 16), (3, 37), (32, 9), (2, 128), (1, 512)]
# A decoder gives 50,257 logits for each token, so its cases are short.
DECODER_SIZES = [(1, 1), (1, 12), (2, 5)]
SENTENCES = [
    "The ferry to Tallinn leaves at seven, whatever the weather.",
    "How many people live in Berlin?",
    "It was a dull film, and the ending made no sense at all.",
    "Water boils at a lower temperature high in the mountains.",
    "Yes.",
    "She repaired the old radio with parts from a naïve-looking toy that cost €3.",
    "A compiler should refuse what it cannot prove.",
]


class Positional(torch.nn.Module):
    """The TorchScript exporter cannot pass keywords."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model
        model.config.use_cache = False

    def forward(self, *inputs: torch.Tensor) -> Any:
        return self.model(**dict(zip(INPUTS, inputs, strict=False)))


def export(model: Any, path: Path, *, dynamo: bool) -> None:
    """The usual export: a dynamic batch and length, and the inputs that the model takes."""
    names = INPUTS if model.config.model_type == "bert" else INPUTS[:2]
    example = tuple(torch.full((2, 7), fill) for fill in (5, 1, 0)[: len(names)])
    axes = {name: {0: "batch", 1: "length"} for name in names}
    how: dict[str, Any] = {"dynamic_axes": axes, "opset_version": 17}
    if dynamo:
        how = {"dynamic_shapes": (tuple(axes.values()),), "external_data": False, "verbose": False}
    wrapped = Positional(model).eval()
    outputs = list(wrapped(*example).keys())
    torch.onnx.export(
        wrapped, example, path, input_names=names, output_names=outputs, dynamo=dynamo, **how
    )


def weight_only(node: onnx.NodeProto) -> list[onnx.NodeProto]:
    """Keeps a dynamically quantized node's int8 weights, but not its rounding of activations."""
    if node.op_type == "DynamicQuantizeLinear":
        one = helper.make_node(
            "Constant", [], node.output[1:2], value=helper.make_tensor("", 1, [], [1])
        )
        return [helper.make_node("Identity", node.input, node.output[:1]), one]
    if node.op_type != "MatMulInteger":
        return [node]
    codes, zero, matrix = (node.output[0] + part for part in (".codes", ".zero", ".matrix"))
    return [
        helper.make_node("Cast", [node.input[1]], [codes], to=1),
        helper.make_node("Cast", [node.input[3]], [zero], to=1),
        helper.make_node("Sub", [codes, zero], [matrix]),
        helper.make_node("MatMul", [node.input[0], matrix], node.output),
    ]


def write_cases(path: Path, feeds: Iterator[Feed]) -> None:
    model = onnx.load(path)
    nodes = [new for old in model.graph.node for new in weight_only(old)]
    del model.graph.node[:], model.graph.value_info[:]
    model.graph.node.extend(nodes)
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = ort.InferenceSession(model.SerializeToString(), options)
    with path.with_suffix(".jsonl").open("w") as cases:
        for feed in feeds:
            inputs = {i.name: feed[i.name] for i in session.get_inputs()}
            outputs = zip(
                (o.name for o in session.get_outputs()), session.run(None, inputs), strict=True
            )
            case = {"inputs": inputs, "outputs": dict(outputs)}
            print(json.dumps(case, default=np.ndarray.tolist, separators=(",", ":")), file=cases)


def ragged(rows: list[list[int]], length: int, pad: int) -> Feed:
    """The first row is full, and the others end early."""
    lengths = [length - index * 5 % length for index in range(len(rows))]
    mask = np.arange(length) < np.array(lengths)[:, None]
    ids = np.where(mask, [row[:length] for row in rows], pad)
    types = mask & (np.arange(length) > length // 2)
    return {
        "input_ids": ids,
        "attention_mask": mask.astype(np.int64),
        "token_type_ids": types.astype(np.int64),
    }


def fetch(name: str, folder: Path, *, dynamo: bool) -> Path:
    (repository, source), path = MODELS[name], folder / "model.onnx"
    folder.mkdir(parents=True, exist_ok=True)
    if source.endswith(".onnx"):
        shutil.copyfile(hf_hub_download(repository, source), path)
    else:
        export(getattr(transformers, source).from_pretrained(repository), path, dynamo=dynamo)
    pretrained = transformers.AutoTokenizer.from_pretrained(repository)
    pretrained.backend_tokenizer.save(str(folder / "tokenizer.json"))
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    tokenizer.no_truncation()
    texts = [" ".join((SENTENCES * 20)[start:]) for start in range(32)]
    rows = [encoding.ids for encoding in tokenizer.encode_batch(texts)]
    sizes, pad = DECODER_SIZES if source == DECODER else SIZES, pretrained.pad_token_id or 0
    write_cases(path, (ragged(rows[:batch], length, pad) for batch, length in sizes))
    return path


def hub(arguments: argparse.Namespace) -> None:
    failed, names = 0, arguments.names or list(MODELS)
    for name in names:
        path = arguments.out / (name + "-dynamo" * arguments.dynamo) / "model.onnx"
        if not path.with_suffix(".jsonl").exists():
            fetch(name, path.parent, dynamo=arguments.dynamo)
        print(name, flush=True)
        verify = ["verify", path.with_suffix(".plan.json"), "--input", path.with_suffix(".jsonl")]
        tokens = onnx.load(path).graph.input[0].type.tensor_type.shape.dim[1].dim_param
        commands = [
            [arguments.oneplan, "compile", path, "--dim", f"{tokens}=512"],
            [arguments.oneplan, *verify],
        ]
        failed += any(subprocess.run(command, check=False).returncode for command in commands)
    print(f"{len(names) - failed} passed, {failed} failed")
    sys.exit(failed > 0)


def seeded(arguments: argparse.Namespace) -> None:
    sizes = {"vocab_size": 60, "hidden_size": 24, "num_hidden_layers": 2, "num_attention_heads": 3}
    sizes |= {"intermediate_size": 40, "max_position_embeddings": 22}
    for name, pad, dynamo in [("Bert", 0, False), ("Roberta", 1, True), ("GPT2", 0, False)]:
        torch.manual_seed(1)
        config = getattr(transformers, f"{name}Config")(**sizes)
        model = getattr(transformers, DECODER if name == "GPT2" else "AutoModel").from_config(
            config
        )
        for parameter in model.parameters():
            parameter.data += 0.2 * torch.randn_like(parameter)
        path = arguments.out / f"{name.lower()}.onnx"
        export(model, path, dynamo=dynamo)
        saved = onnx.load(path)
        graph = saved.graph
        # The exporter's notes hold stack traces of the machine that ran it.
        for item in [
            graph,
            *graph.node,
            *graph.value_info,
            *graph.initializer,
            *graph.input,
            *graph.output,
        ]:
            del item.metadata_props[:]
        onnx.save(saved, path)
        rows = np.random.default_rng(1).integers(2, 60, (4, 20)).tolist()
        write_cases(path, (ragged(rows[:batch], n, pad) for batch, n in [(1, 1), (3, 7), (2, 20)]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(required=True)
    public, tiny = commands.add_parser("hub"), commands.add_parser("seeded")
    public.add_argument("oneplan", type=Path)
    for command, run in [(public, hub), (tiny, seeded)]:
        command.add_argument("out", type=Path)
        command.set_defaults(run=run)
    public.add_argument("names", nargs="*")
    public.add_argument("--dynamo", action="store_true")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    ort.set_default_logger_severity(4)
    arguments.run(arguments)


if __name__ == "__main__":
    main()
