"""What both topologies share: bundles, keys, admin commands, status and the doctor."""
