"""Talking to a suspect: protocols, recipes, and finding both from control images."""
