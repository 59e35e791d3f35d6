"""Train an image captioner and ship it as one file."""
