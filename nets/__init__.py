"""torch modules. No training loops and no I/O."""
