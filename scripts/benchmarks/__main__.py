"""Times the product through the interfaces that users call, and the peers in the same run. Use a quiet machine.

python -m scripts.benchmarks FLICKR8K_FOLDER [--only PART ...] [--peer CHECKOUT --peer-cider CHECKOUT --peer-python PY]

The peer is ImageCaptioning.pytorch. Its Python needs PyTorch and transformers.
"""

import argparse
import json
import re
import subprocess
import tempfile
from pathlib import Path

from scripts.benchmarks import commands, steps
from scripts.benchmarks.generated import generated_captions

PARTS = {
    "steps": steps.at_the_peers_size,
    "default-steps": steps.at_the_default_size,
    "start": commands.start_up,
    "scoring": commands.scoring,
    "prepare": commands.preparing,
    "training": commands.training,
    "coco": commands.training_at_coco_size,
}


def peer_times(arguments):
    script, captions = Path(__file__).with_name("peer.py"), [words.tolist() for words in generated_captions(1000)]
    command = [arguments.peer_python, script, arguments.peer, arguments.peer_cider, arguments.flickr8k / "images"]
    return json.loads(subprocess.check_output(command, input=json.dumps(captions).encode()))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("flickr8k", type=Path)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--data", type=Path, help="Flickr8k, prepared already, for `training` without `prepare`")
    for name in ("--peer", "--peer-cider", "--peer-python"):
        parser.add_argument(name)
    arguments = parser.parse_args()

    print(re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())[1])
    theirs = peer_times(arguments) if arguments.peer else {}
    print("| Work | Ours | Peer | Ratio |")
    with tempfile.TemporaryDirectory() as folder:
        arguments.scratch = Path(folder)
        arguments.data = arguments.data or arguments.scratch / "flickr8k"
        for part in arguments.only:
            for row in PARTS[part](arguments):
                peer = row.peer or theirs.get(row.work)
                compared = f"{peer:,.4g} {row.unit} | {peer / row.ours:.1f}×" if peer else " | "
                print(f"| {row.work}{row.note} | {row.ours:,.4g} {row.unit} | {compared} |", flush=True)


main()
