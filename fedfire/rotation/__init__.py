"""Election, voting and failover: state machines with no I/O and no clock."""
