"""A fedfire that speaks the next protocol.

python -m tests.support.other_protocol COMMAND...
"""

from fedfire.federation.state import protocol

if __name__ == "__main__":
    protocol.PROTOCOL += 1

    from fedfire.federation import node

    node.migrate_bundle = lambda bundle: None

    from fedfire.cli.main import main

    main()
