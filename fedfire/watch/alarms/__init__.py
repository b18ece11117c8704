"""When scores raise, repeat and clear an alarm, and the events that say so."""
