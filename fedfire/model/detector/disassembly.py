"""Takes an exported detector apart again, into its backbone and its heads."""

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np
from google.protobuf.message import DecodeError
from onnx import GraphProto, ModelProto, helper, numpy_helper

from fedfire.core.arrays import Matrix
from fedfire.core.errors import FedfireError
from fedfire.core.storage import METADATA_KEY, parse_record
from fedfire.model.detector.assembly import HEAD_PREFIX, assemble_heads
from fedfire.model.detector.detector import DetectorInfo
from fedfire.model.heads.trained import Model

_ORIGIN = Path("the detector")


class DetectorParts(NamedTuple):
    """All that ``assemble`` made a detector of."""

    backbone: bytes
    heads: Model
    info: DetectorInfo


def read_info(path: Path) -> DetectorInfo:
    try:
        return _info_of(ModelProto.FromString(path.read_bytes()), path)
    except DecodeError:
        raise FedfireError(f"{path} is not an ONNX model; restore it or make it again.") from None


def disassemble(graph: bytes) -> DetectorParts | None:
    """None unless the parts give exactly these nodes again, which another tool may have changed."""
    try:
        model = ModelProto.FromString(graph)
        info = _info_of(model, _ORIGIN)
        fingerprint = info.backbone.fingerprint
        tensors = _tensors(model.graph, info)
        heads = Model.of(tensors, fingerprint, info.threshold, info.smoke_threshold, _ORIGIN)
    except (DecodeError, FedfireError, KeyError, ValueError):
        return None

    expected = ModelProto.FromString(assemble_heads(heads.tensors, info)).graph
    constants = [tensor for tensor in expected.initializer if _is_of_heads(tensor.name)]
    nodes = slice(-len(expected.node), None)
    initializers = slice(-len(constants), None)
    outputs = slice(len(expected.output))
    if (
        model.graph.node[nodes] != list(expected.node)
        or model.graph.initializer[initializers] != constants
        or model.graph.output[outputs] != list(expected.output)
    ):
        return None

    del model.graph.node[nodes]
    del model.graph.initializer[initializers]
    del model.graph.output[outputs]
    helper.set_model_props(model, {METADATA_KEY: info.backbone.model_dump_json()})
    return DetectorParts(model.SerializeToString(), heads, info)


def _info_of(model: ModelProto, origin: Path) -> DetectorInfo:
    metadata = {entry.key: entry.value for entry in model.metadata_props}
    return parse_record(metadata.get(METADATA_KEY, ""), DetectorInfo, origin)


def _tensors(graph: GraphProto, info: DetectorInfo) -> Mapping[str, Matrix]:
    constants = {
        tensor.name: numpy_helper.to_array(tensor)
        for tensor in graph.initializer
        if _is_of_heads(tensor.name)
    }
    if not info.backbone.has_verifier:
        # The graph has only the difference of the two classes, which is all that matters.
        weight = constants["head/w2"]
        return {
            "hidden.weight": constants["head/w1"],
            "hidden.bias": constants["head/b1"],
            "output.weight": np.stack([np.zeros_like(weight), weight]),
            "output.bias": np.pad(constants["head/b2"], (1, 0)),
        }

    layers = [
        node for node in graph.node if node.op_type == "Gemm" and _is_of_heads(node.output[0])
    ]
    tensors = {}
    for name, layer in zip(("hidden", "verifier", "output"), layers, strict=True):
        _, weight_name, bias_name = layer.input
        tensors[f"{name}.weight"] = constants[weight_name]
        tensors[f"{name}.bias"] = constants[bias_name]
    return tensors


def _is_of_heads(name: str) -> bool:
    return name.startswith(f"{HEAD_PREFIX}/")
