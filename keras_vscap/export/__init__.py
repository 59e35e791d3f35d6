"""One file from photo to sentence: SavedModel, TFLite and ONNX, all from the model's own decoding."""

# format -> the number types that its weights can have
FORMATS = {"savedmodel": ("float32",), "tflite": ("float32", "float16", "int8"), "onnx": ("float32", "int8")}
KERAS_NAMES = {"tf_saved_model": "savedmodel", "litert": "tflite"}
