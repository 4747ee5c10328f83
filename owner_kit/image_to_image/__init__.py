"""Marks for image-to-image models: fitting and training them, applying them, and attacking them."""
