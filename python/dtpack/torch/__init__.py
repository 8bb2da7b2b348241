"""Collectives and resharding for PyTorch, on any view and over its process groups."""
