"""Shows what a model looked at, and what it writes when its attributes are edited."""
