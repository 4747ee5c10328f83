"""The whole story, told with the real commands. Run it with `make demo`."""
