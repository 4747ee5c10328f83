"""Marking a classifier with a chain of triggers."""
