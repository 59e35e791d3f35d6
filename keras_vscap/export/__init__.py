"""One file from photo to sentence: SavedModel, TFLite, ONNX and a web page, all from the model's own decoding."""

# format -> the number types that its weights can have, with the default first
FORMATS = {
    "savedmodel": ("float32",),
    "tflite": ("float32", "float16", "int8"),
    "onnx": ("float32", "int8"),
    "web": ("int8", "float16", "float32"),
}
KERAS_NAMES = {"tf_saved_model": "savedmodel", "litert": "tflite"}
