"""The daemon of a rotating federation's node, and its gRPC."""
