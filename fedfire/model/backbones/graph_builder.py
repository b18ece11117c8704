"""Writes ONNX graphs node by node, so that exporting a backbone needs no torch."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from onnx import NodeProto, TensorProto, helper, numpy_helper

Operand: TypeAlias = str | float | Sequence[int] | NDArray[Any]

IR_VERSION = 8
OPSET = 18  # The first whose Resize can antialias.
RUNTIME_DOMAIN = "com.microsoft"  # ONNX Runtime's own operators.


class GraphBuilder:
    """A growing list of ONNX nodes and constants, whose made-up names begin with ``prefix``."""

    def __init__(self, prefix: str) -> None:
        self.nodes: list[NodeProto] = []
        self.constants: list[TensorProto] = []
        self._prefix = prefix

    def add(self, operator: str, *inputs: Operand, output: str = "", **attributes: Any) -> str:
        """Add a node, and give its output's name. An input is a name, or else a constant."""
        output = output or f"{self._prefix}/{operator}-{len(self.nodes)}"
        names = [value if isinstance(value, str) else self._constant(value) for value in inputs]
        self.nodes.append(helper.make_node(operator, names, [output], **attributes))
        return output

    def _constant(self, value: Operand) -> str:
        array = np.asarray(value, np.float32 if isinstance(value, float) else None)
        name = f"{self._prefix}/constant-{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(array, name))
        return name
