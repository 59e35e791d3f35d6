"""Checked settings, and optional imports."""
