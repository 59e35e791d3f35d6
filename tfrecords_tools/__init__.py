"""Caption files and photos in, TFRecords and tf.data batches out."""
