"""Imports features that were computed elsewhere."""
