"""Joins an exported backbone and a trained head into a detector's graph."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
from onnx import ModelProto, TensorProto, ValueInfoProto, helper, numpy_helper

from fedfire.core.arrays import Vector
from fedfire.core.storage import METADATA_KEY
from fedfire.model.backbones.backbone import FEATURES, VERIFY
from fedfire.model.backbones.graph_builder import IR_VERSION, OPSET, GraphBuilder
from fedfire.model.detector.detector import SENSITIVITY, DetectorInfo
from fedfire.model.heads.head import Head
from fedfire.model.heads.two_stage_head import TwoStageHead
from fedfire.model.recipes import FIRE_OUTPUTS, Outputs

HEAD_PREFIX = "head"  # Of the names that the heads bring into a graph.


def assemble(backbone: Path | bytes, head: Mapping[str, Vector], info: DetectorInfo) -> bytes:
    """The detector's ONNX file. Its answers come before the backbone's outputs."""
    content = backbone if isinstance(backbone, bytes) else backbone.read_bytes()
    return _with_heads(ModelProto.FromString(content), head, info)


def assemble_heads(head: Mapping[str, Vector], info: DetectorInfo) -> bytes:
    """The same nodes as a graph of their own, from the backbone's features to the answers."""
    graph = helper.make_graph([], HEAD_PREFIX, [], [])
    shape = [1, info.backbone.width]
    graph.input.append(helper.make_tensor_value_info(FEATURES, TensorProto.FLOAT, shape))
    if info.backbone.has_verifier:
        graph.input.append(helper.make_tensor_value_info(VERIFY, TensorProto.BOOL, []))
        graph.initializer.append(helper.make_tensor(VERIFY, TensorProto.BOOL, [], [True]))
    opsets = [helper.make_opsetid("", OPSET)]
    model = helper.make_model(graph, opset_imports=opsets, ir_version=IR_VERSION)
    return _with_heads(model, head, info)


def _with_heads(model: ModelProto, head: Mapping[str, Vector], info: DetectorInfo) -> bytes:
    add_head = _HEAD_WRITERS[info.recipe.head]
    add_head(model, head, info)

    outputs = [value for hazard in info.recipe.outputs for value in _declared(hazard)]
    width = info.backbone.screener_width
    outputs.append(helper.make_tensor_value_info(SENSITIVITY, TensorProto.FLOAT, [1, width]))
    for output in reversed(outputs):
        model.graph.output.insert(0, output)

    helper.set_model_props(model, {METADATA_KEY: info.model_dump_json()})
    content: bytes = model.SerializeToString()
    return content


def _declared(hazard: Outputs) -> list[ValueInfoProto]:
    return [
        helper.make_tensor_value_info(hazard.probability, TensorProto.FLOAT, [1]),
        helper.make_tensor_value_info(hazard.alarm, TensorProto.BOOL, [1]),
        helper.make_tensor_value_info(hazard.logit, TensorProto.FLOAT, [1]),
    ]


def _add_one_head(model: ModelProto, head: Mapping[str, Vector], info: DetectorInfo) -> None:
    # A softmax over two classes is the sigmoid of their difference.
    constants = {
        "head/w1": head["hidden.weight"],
        "head/b1": head["hidden.bias"],
        "head/w2": head["output.weight"][1] - head["output.weight"][0],
        "head/b2": head["output.bias"][1:] - head["output.bias"][:1],
        "head/threshold": np.array([info.threshold], np.float32),
    }
    for name, values in constants.items():
        model.graph.initializer.append(numpy_helper.from_array(values, name))

    probability, alarm, logit = FIRE_OUTPUTS
    model.graph.node.extend(
        [
            helper.make_node("Gemm", [FEATURES, "head/w1", "head/b1"], ["head/sum"], transB=1),
            helper.make_node("Relu", ["head/sum"], ["head/hidden"]),
            helper.make_node("MatMul", ["head/hidden", "head/w2"], ["head/margin"]),
            helper.make_node("Add", ["head/margin", "head/b2"], [logit]),
            helper.make_node("Sigmoid", [logit], [probability]),
            helper.make_node("GreaterOrEqual", [probability, "head/threshold"], [alarm]),
            helper.make_node("Sign", ["head/hidden"], ["head/gate"]),
            helper.make_node("Mul", ["head/gate", "head/w2"], ["head/slope"]),
            helper.make_node("MatMul", ["head/slope", "head/w1"], [SENSITIVITY]),
        ]
    )


def _add_two_heads(model: ModelProto, head: Mapping[str, Vector], info: DetectorInfo) -> None:
    """The answers are the verifier's, or without ``verify`` the screener's."""
    graph = GraphBuilder(HEAD_PREFIX)

    def columns(values: str, start: int, end: int) -> str:
        return graph.add("Slice", values, [start], [end], [1])

    def linear(values: str, layer: str) -> str:
        return graph.add("Gemm", values, head[f"{layer}.weight"], head[f"{layer}.bias"], transB=1)

    screener_width = info.backbone.screener_width
    hidden = graph.add("Relu", linear(columns(FEATURES, 0, screener_width), "hidden"))
    verified = linear(columns(FEATURES, screener_width, info.backbone.width), "verifier")
    screened = linear(hidden, "output")
    logits = graph.add("Where", VERIFY, verified, screened)

    slope = graph.add("Mul", graph.add("Sign", hidden), head["output.weight"][0])
    graph.add("MatMul", slope, head["hidden.weight"], output=SENSITIVITY)

    thresholds = [info.threshold, info.smoke_threshold]
    for column, hazard in enumerate(info.recipe.outputs):
        threshold = np.array([thresholds[column]], np.float32)
        graph.add("Reshape", columns(logits, column, column + 1), [1], output=hazard.logit)
        graph.add("Sigmoid", hazard.logit, output=hazard.probability)
        graph.add("GreaterOrEqual", hazard.probability, threshold, output=hazard.alarm)

    model.graph.node.extend(graph.nodes)
    model.graph.initializer.extend(graph.constants)


# Here and not with the heads, which must not wait for ONNX's library to load.
_HEAD_WRITERS = {Head: _add_one_head, TwoStageHead: _add_two_heads}
