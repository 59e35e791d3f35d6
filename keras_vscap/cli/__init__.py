"""The `vscap` command."""
