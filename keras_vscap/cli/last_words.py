"""A program that takes in what native libraries write to standard error. It speaks only if the command dies.

A command that ends in Python kills it. Its input ends first only after an abort, a native exit or a kill.
"""

import sys
from collections import deque

if __name__ == "__main__":
    last_lines = deque(filter(bytes.strip, sys.stdin.buffer), maxlen=2)
    message = b"error: vscap crashed or was killed, perhaps for lack of memory. Set VSCAP_DEBUG=1 to see more.\n"
    if last_lines:
        message += b"The last native message: " + b" ".join(map(bytes.strip, last_lines))[-400:] + b"\n"
    sys.stderr.buffer.write(message)
