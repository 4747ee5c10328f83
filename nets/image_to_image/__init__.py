"""Modules for image-to-image marks. Every one takes and gives float NCHW in [0, 1], at any size."""
