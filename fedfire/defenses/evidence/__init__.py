"""The default defense: it evicts for doing harm, never for being different.

Three layers, from mild to final. Every update is *bounded* in length, in its effect on the
reference set and in persistence. Signs of working against the others build up *doubt*, which
takes a node's weight and fades again. Only gross harm on the reference set gives a *strike*,
and strikes evict. docs/defenses.md gives the reason for each limit.
"""

from fedfire.defenses.evidence.rule import Evidence

__all__ = ["Evidence"]
