"""Correct the captions of `caption --csv TABLE` in a web page that only this computer can open."""

import argparse
import logging
from contextlib import suppress
from pathlib import Path

logger = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("table", type=Path, metavar="TABLE", help="a table that `vscap caption --csv` wrote")
    parser.add_argument("--port", type=int, metavar="N", help="any free one, unless given")


def run(arguments: argparse.Namespace) -> None:
    from keras_vscap.demo.review_server import ReviewServer

    with ReviewServer(arguments.table, arguments.port) as server, suppress(KeyboardInterrupt):
        print(server.address, flush=True)
        logger.info("Open that address in a browser. Each answer is saved at once, and Ctrl-C stops the page.")
        server.serve_forever()
