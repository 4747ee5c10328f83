"""The `authority` command and service: verify, audit, the registry and the log. Never imports torch."""
