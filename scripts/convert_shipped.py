"""Makes the files with which `mobile` captions at once. Run it after a change to the model or to its search.

python -m scripts.convert_shipped
"""

from keras_vscap.decoding.options import DecodingOptions
from keras_vscap.runtime.model_file import SHIPPED
from keras_vscap.utils.cache import CONVERTED_FOLDER, file_name
from keras_vscap.workflows.quick import QuickCaptioner


def paths_of(model):
    """Where its encoder and its decoder belong."""
    keys = {"encoder": model.encoder.identity, "decoder": model.decoder_key(DecodingOptions())}
    return [CONVERTED_FOLDER / file_name(kind, key) for kind, key in keys.items()]


def main():
    model = QuickCaptioner(SHIPPED["mobile"])
    encoder, decoder = paths_of(model)
    if not encoder.exists():  # it is large, and changes only with the backbone
        encoder.write_bytes(model.convert_encoder())
    decoder.write_bytes(model.convert_decoder(DecodingOptions()))
    for stale in set(CONVERTED_FOLDER.glob("*.tflite")) - {encoder, decoder}:
        stale.unlink()
    print(encoder, decoder, sep="\n")


if __name__ == "__main__":
    main()
