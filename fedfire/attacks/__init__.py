"""Ways for a node to lie. Only a simulation or a node's own configuration turns one on."""

from typing import TYPE_CHECKING

from fedfire.core.registry import Registry

if TYPE_CHECKING:
    from fedfire.attacks.base import Attack

ATTACKS: "Registry[Attack]" = Registry(
    "attack",
    __name__,
    {
        "sign-flip": "local:SignFlip",
        "scaling": "local:Scaling",
        "stealth-flip": "local:StealthFlip",
        "local-ipm": "local:LocalIpm",
        "noise": "local:GaussianNoise",
        "label-flip": "labels:LabelFlip",
        "hide-fire": "labels:HideFire",
        "backdoor": "labels:Backdoor",
        "silent": "local:Silent",
        "local-trapsetter": "trapsetter:LocalTrapSetter",
        "trapsetter": "trapsetter:TrapSetter",
        "alie": "omniscient:Alie",
        "alie-search": "omniscient:SearchedAlie",
        "ipm": "omniscient:Ipm",
        "ipm-search": "omniscient:SearchedIpm",
        "min-max": "omniscient:MinMax",
        "rop": "omniscient:Rop",
        "mimic": "omniscient:Mimic",
        "adaptive": "adaptive:Adaptive",
    },
    base="base:Attack",
    group="attacks",
)
