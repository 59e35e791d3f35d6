"""A prepared data set, its schema and its labels."""
