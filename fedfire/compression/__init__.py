"""Codecs that turn an update into the bytes that are sent."""

from typing import TYPE_CHECKING

from fedfire.core.registry import Registry

if TYPE_CHECKING:
    from fedfire.compression.codec import Codec

CODECS: "Registry[Codec]" = Registry(
    "compression",
    __name__,
    {
        "float32": "dense:Float32",
        "int8": "dense:Int8",
        "int4": "dense:Int4",
        "top-k": "top_k:TopK",
        "compact": "compact:Compact",
    },
    base="codec:Codec",
    group="codecs",
)
