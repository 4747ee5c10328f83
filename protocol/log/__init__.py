"""The append-only log: its entries, its Merkle tree and its signed checkpoints."""
