"""Ways for a node to lie. Only a simulation or a node's own configuration turns one on."""

from typing import TYPE_CHECKING

from fedfire.core.registry import Registry

if TYPE_CHECKING:
    from fedfire.attacks.base import Attack

ATTACKS: "Registry[Attack]" = Registry(
    "attack",
    __name__,
    {
        "sign-flip": "rescaling:SignFlip",
        "scaling": "rescaling:Scaling",
        "stealth-flip": "rescaling:StealthFlip",
        "local-ipm": "rescaling:LocalIpm",
        "noise": "noise:GaussianNoise",
        "label-flip": "labels:LabelFlip",
        "hide-fire": "labels:HideFire",
        "backdoor": "backdoor:Backdoor",
        "silent": "silent:Silent",
        "local-trapsetter": "trapsetter:LocalTrapSetter",
        "trapsetter": "trapsetter:TrapSetter",
        "alie": "alie:Alie",
        "alie-search": "alie:SearchedAlie",
        "ipm": "ipm:Ipm",
        "ipm-search": "ipm:SearchedIpm",
        "min-max": "min_max:MinMax",
        "rop": "rop:Rop",
        "mimic": "mimic:Mimic",
        "adaptive": "adaptive:Adaptive",
    },
    base="base:Attack",
    group="attacks",
)
