"""Joins an exported backbone and a trained head into a detector's graph."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import onnx
from onnx import ModelProto, TensorProto, ValueInfoProto, helper, numpy_helper

from fedfire.core.arrays import Vector
from fedfire.core.storage import METADATA_KEY
from fedfire.model.backbones.backbone import FEATURES, VERIFY
from fedfire.model.backbones.graph_builder import GraphBuilder
from fedfire.model.detector.detector import (
    ALARM,
    LOGIT,
    PROBABILITY,
    SENSITIVITY,
    SMOKE,
    SMOKE_LOGIT,
    SMOKE_PROBABILITY,
    DetectorInfo,
)


def assemble(backbone: Path, head: Mapping[str, Vector], info: DetectorInfo) -> bytes:
    model = onnx.load(backbone, load_external_data=False)
    add_head = _add_two_heads if info.backbone.has_verifier else _add_one_head
    for output in reversed(add_head(model, head, info)):
        model.graph.output.insert(0, output)
    helper.set_model_props(model, {METADATA_KEY: info.model_dump_json()})
    content: bytes = model.SerializeToString()
    return content


def _add_one_head(
    model: ModelProto, head: Mapping[str, Vector], info: DetectorInfo
) -> list[ValueInfoProto]:
    # A softmax over two classes is the sigmoid of their difference.
    constants = {
        "head/w1": head["hidden.weight"],
        "head/b1": head["hidden.bias"],
        "head/w2": head["output.weight"][1] - head["output.weight"][0],
        "head/b2": head["output.bias"][1:] - head["output.bias"][:1],
        "head/threshold": np.array([info.threshold], np.float32),
    }
    model.graph.initializer.extend(numpy_helper.from_array(v, n) for n, v in constants.items())
    model.graph.node.extend(
        [
            helper.make_node("Gemm", [FEATURES, "head/w1", "head/b1"], ["head/sum"], transB=1),
            helper.make_node("Relu", ["head/sum"], ["head/hidden"]),
            helper.make_node("MatMul", ["head/hidden", "head/w2"], ["head/margin"]),
            helper.make_node("Add", ["head/margin", "head/b2"], [LOGIT]),
            helper.make_node("Sigmoid", [LOGIT], [PROBABILITY]),
            helper.make_node("GreaterOrEqual", [PROBABILITY, "head/threshold"], [ALARM]),
            helper.make_node("Sign", ["head/hidden"], ["head/gate"]),
            helper.make_node("Mul", ["head/gate", "head/w2"], ["head/slope"]),
            helper.make_node("MatMul", ["head/slope", "head/w1"], [SENSITIVITY]),
        ]
    )
    return [
        helper.make_tensor_value_info(PROBABILITY, TensorProto.FLOAT, [1]),
        helper.make_tensor_value_info(ALARM, TensorProto.BOOL, [1]),
        helper.make_tensor_value_info(LOGIT, TensorProto.FLOAT, [1]),
        helper.make_tensor_value_info(SENSITIVITY, TensorProto.FLOAT, [1, info.backbone.width]),
    ]


def _add_two_heads(
    model: ModelProto, head: Mapping[str, Vector], info: DetectorInfo
) -> list[ValueInfoProto]:
    """The answers are the verifier's, or without ``verify`` the screener's."""
    graph, width = GraphBuilder("head"), info.backbone.screener_width

    def columns(values: str, start: int, end: int) -> str:
        return graph.add("Slice", values, [start], [end], [1])

    def linear(values: str, layer: str) -> str:
        return graph.add("Gemm", values, head[f"{layer}.weight"], head[f"{layer}.bias"], transB=1)

    hidden = graph.add("Relu", linear(columns(FEATURES, 0, width), "hidden"))
    verified = linear(columns(FEATURES, width, info.backbone.width), "verifier")
    logits = graph.add("Where", VERIFY, verified, linear(hidden, "output"))
    slope = graph.add("Mul", graph.add("Sign", hidden), head["output.weight"][0])
    graph.add("MatMul", slope, head["hidden.weight"], output=SENSITIVITY)
    outputs = []
    for column, (probability, alarm, logit, threshold) in enumerate(
        [
            (PROBABILITY, ALARM, LOGIT, info.threshold),
            (SMOKE_PROBABILITY, SMOKE, SMOKE_LOGIT, info.smoke_threshold),
        ]
    ):
        graph.add("Reshape", columns(logits, column, column + 1), [1], output=logit)
        graph.add("Sigmoid", logit, output=probability)
        graph.add("GreaterOrEqual", probability, np.array([threshold], np.float32), output=alarm)
        outputs += [
            helper.make_tensor_value_info(probability, TensorProto.FLOAT, [1]),
            helper.make_tensor_value_info(alarm, TensorProto.BOOL, [1]),
            helper.make_tensor_value_info(logit, TensorProto.FLOAT, [1]),
        ]
    model.graph.node.extend(graph.nodes)
    model.graph.initializer.extend(graph.constants)
    return [*outputs, helper.make_tensor_value_info(SENSITIVITY, TensorProto.FLOAT, [1, width])]
