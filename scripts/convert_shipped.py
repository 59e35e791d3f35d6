"""Makes the files with which `mobile` captions at once. Run it after a change to the model or to `GRAPH_VERSION`.

python -m scripts.convert_shipped
"""

from keras_vscap.decoding.options import DecodingOptions
from keras_vscap.runtime.model_file import SHIPPED
from keras_vscap.utils.cache import CONVERTED_FOLDER, file_name, stamped
from keras_vscap.workflows.quick import Conversions

USUAL = (DecodingOptions.beam, DecodingOptions.n_best)


def keys_of(mobile):
    return {"encoder": mobile.encoder_key, "decoder": mobile.decoder_key(*USUAL)}


def main():
    mobile = Conversions(SHIPPED["mobile"])
    contents = {"encoder": mobile.encoder(), "decoder": mobile.convert_decoder(*USUAL)}
    for stale in CONVERTED_FOLDER.glob("*.tflite"):
        stale.unlink()
    for kind, key in keys_of(mobile).items():
        (path := CONVERTED_FOLDER / file_name(kind, key)).write_bytes(stamped(contents[kind], key))
        print(path)


if __name__ == "__main__":
    main()
