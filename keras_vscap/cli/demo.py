"""Try a model in a web page that only this computer can open."""

import argparse
import logging
import signal
import time
from contextlib import suppress

from keras_vscap.cli.options import add_decoding_arguments, add_model_argument, decoding_options_from

logger = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model_argument(parser)
    parser.add_argument("--port", type=int, metavar="N", help="the first free one from 7860, unless given")
    add_decoding_arguments(parser, sampling=False)


def run(arguments: argparse.Namespace) -> None:
    from keras_vscap.demo.server import serve_demo

    options = decoding_options_from(arguments)
    with (
        serve_demo(arguments.model, port=arguments.port, backbone=arguments.backbone, **options) as address,
        suppress(KeyboardInterrupt),
    ):
        signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that `kill` also removes the uploads
        print(address, flush=True)
        logger.info("Open that address in a browser. Ctrl-C stops the demo.")
        while True:
            time.sleep(3600)
