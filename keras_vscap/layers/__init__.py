"""The layers around the cells: the attribute detector, normalisation, pooling and the tied output."""
