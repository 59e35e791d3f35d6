"""Keras RNN cells, and the parts that they are made of."""
