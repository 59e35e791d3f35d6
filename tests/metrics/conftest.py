import json
import shutil
from collections import defaultdict

import pytest
from pycocoevalcap.tokenizer.ptbtokenizer import PTBTokenizer


@pytest.fixture(scope="session")
def java():
    if not shutil.which("java"):
        pytest.skip("needs Java")


@pytest.fixture(scope="session")
def java_tokenize(java):
    """pycocoevalcap's tokenizer, from {image: raw captions} to {image: tokenized captions}."""
    return lambda captions: PTBTokenizer().tokenize(
        {image: [{"caption": text} for text in texts] for image, texts in captions.items()}
    )


@pytest.fixture(scope="session")
def flickr8k(shared):
    captions = defaultdict(list)
    for line in (shared / "flickr8k" / "Flickr8k.token.txt").read_text().splitlines():
        name, text = line.split("\t")
        captions[name.partition("#")[0]].append(text)
    return dict(captions)


@pytest.fixture(scope="session")
def coco(shared):
    captions = defaultdict(list)
    for row in json.loads((shared / "coco-sample" / "captions_train2017.json").read_text())["annotations"]:
        captions[str(row["image_id"])].append(row["caption"])
    return dict(captions)
