"""The authority over HTTP, and the workers that run its verifications."""
