"""Joins an exported backbone and a trained head into a detector's graph."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from fedfire.arrays import Vector
from fedfire.storage import METADATA_KEY
from fedfire.vision.backbone import FEATURES
from fedfire.vision.detector import ALARM, LOGIT, PROBABILITY, SENSITIVITY, DetectorInfo


def assemble(backbone: Path, head: Mapping[str, Vector], info: DetectorInfo) -> bytes:
    model = onnx.load(backbone, load_external_data=False)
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
    outputs = [
        helper.make_tensor_value_info(PROBABILITY, TensorProto.FLOAT, [1]),
        helper.make_tensor_value_info(ALARM, TensorProto.BOOL, [1]),
        helper.make_tensor_value_info(LOGIT, TensorProto.FLOAT, [1]),
        helper.make_tensor_value_info(SENSITIVITY, TensorProto.FLOAT, [1, info.backbone.width]),
    ]
    for output in reversed(outputs):
        model.graph.output.insert(0, output)
    helper.set_model_props(model, {METADATA_KEY: info.model_dump_json()})
    content: bytes = model.SerializeToString()
    return content
