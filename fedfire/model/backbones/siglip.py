"""SigLIP's image encoder as ONNX nodes, with integer matrix products.

Reference: Zhai, Mustafa, Kolesnikov and Beyer, "Sigmoid Loss for Language Image Pre-Training",
2023.
"""

from collections.abc import Callable

import numpy as np

from fedfire.core.arrays import Matrix, Vector
from fedfire.model.backbones.graph_builder import RUNTIME_DOMAIN, GraphBuilder

_HEAD_WIDTH = 64
_EPSILON = 1e-6
# Without VNNI, x86 adds pairs of products in 16 bits. Weights up to 63 cannot overflow there, so
# every processor gets the same integers.
_MAX_WEIGHT = 63
_BELOW_GELU = -0.2  # Its lowest value is -0.17.


class SiglipEncoder:
    """The writer of SigLIP's nodes. ``read`` gives a tensor of the checkpoint by its name."""

    def __init__(self, graph: GraphBuilder, read: Callable[[str], Matrix], layers: int) -> None:
        self._graph = graph
        self._layers = layers
        self._read: Callable[[str], Matrix] = lambda name: read(f"vision_model.{name}")
        self.width = len(self._read("post_layernorm.bias"))

    def tokens(self, pixels: str) -> str:
        """From RGB between 0 and 1, of shape (1, 3, side, side), to a row for each patch."""
        add = self._graph.add
        weight, bias = self._layer("embeddings.patch_embedding")
        centred = add("Sub", add("Mul", pixels, 2.0), 1.0)
        patches = add("Conv", centred, weight, bias, strides=weight.shape[2:])
        rows = add("Transpose", add("Reshape", patches, [1, self.width, -1]), perm=[0, 2, 1])
        tokens = add("Add", rows, self._read("embeddings.position_embedding.weight"))

        for number in range(self._layers):
            name = f"encoder.layers.{number}"
            normed = self._norm(tokens, f"{name}.layer_norm1")
            queries = self._linear(normed, *self._layer(f"{name}.self_attn.q_proj"))
            keys = self._linear(normed, *self._layer(f"{name}.self_attn.k_proj"))
            values = self._linear(normed, *self._layer(f"{name}.self_attn.v_proj"))
            tokens = add("Add", tokens, self._attention(queries, keys, values, f"{name}.self_attn"))
            tokens = add("Add", tokens, self._mlp(tokens, f"{name}.layer_norm2", f"{name}.mlp"))
        return self._norm(tokens, "post_layernorm")

    def embedding(self, tokens: str) -> str:
        """The attention pool over the tokens, of shape (1, width)."""
        add = self._graph.add
        weights = np.split(self._read("head.attention.in_proj_weight"), 3)
        biases = np.split(self._read("head.attention.in_proj_bias"), 3)
        probe = add("Add", add("MatMul", self._read("head.probe"), weights[0].T), biases[0])
        keys = self._linear(tokens, weights[1], biases[1])
        values = self._linear(tokens, weights[2], biases[2])
        pooled = self._attention(probe, keys, values, "head.attention")
        return add("Flatten", add("Add", pooled, self._mlp(pooled, "head.layernorm", "head.mlp")))

    def _attention(self, queries: str, keys: str, values: str, name: str) -> str:
        heads = self.width // _HEAD_WIDTH
        attended = self._graph.add(
            "MultiHeadAttention", queries, keys, values, domain=RUNTIME_DOMAIN, num_heads=heads
        )
        return self._linear(attended, *self._layer(f"{name}.out_proj"))

    def _mlp(self, tokens: str, norm: str, name: str) -> str:
        add = self._graph.add
        widened = self._linear(self._norm(tokens, norm), *self._layer(f"{name}.fc1"))
        hidden = add("FastGelu", widened, domain=RUNTIME_DOMAIN)
        # A few tokens are huge here, and with one scale for all they would round the rest to zero.
        peaks = add("Sub", add("ReduceMax", hidden, [-1]), _BELOW_GELU)
        weight, bias = self._layer(f"{name}.fc2")
        scaled = add("Mul", hidden, add("Reciprocal", peaks))
        narrowed = self._linear(scaled, weight, 0 * bias)
        return add("Add", add("Mul", narrowed, peaks), bias)

    def _linear(self, rows: str, weight: Matrix, bias: Vector) -> str:
        scales = np.abs(weight).max(axis=1) / np.float32(_MAX_WEIGHT)
        codes = np.rint(weight.T / np.where(scales > 0, scales, 1)).astype(np.int8)
        return self._graph.add(
            "DynamicQuantizeMatMul", rows, codes, scales, "", bias, domain=RUNTIME_DOMAIN
        )

    def _norm(self, rows: str, name: str) -> str:
        return self._graph.add("LayerNormalization", rows, *self._layer(name), epsilon=_EPSILON)

    def _layer(self, name: str) -> tuple[Matrix, Vector]:
        return self._read(f"{name}.weight"), self._read(f"{name}.bias")
