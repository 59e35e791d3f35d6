"""A training run: its settings, its folder, and the recipe that `vscap train` follows."""
