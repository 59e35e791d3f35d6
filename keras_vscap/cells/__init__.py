"""Keras RNN cells, and the parts that they are made of. All but `deferring` run on any Keras backend."""
