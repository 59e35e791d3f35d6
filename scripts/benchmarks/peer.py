"""Times ImageCaptioning.pytorch's UpDown model, and the backbone, in an environment that has PyTorch.

Its batches are already in memory, so unlike ours its times leave out reading the data.
"""

import contextlib
import json
import pickle
import sys
import tempfile
from collections import defaultdict
from functools import partial
from importlib import import_module
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from timing import median_ms
from transformers import AutoModel

sys.path[:0] = sys.argv[1:3]
PHOTOS, MAX_LENGTH = Path(sys.argv[3]), 16


def document_frequencies(references):
    frequencies = defaultdict(float)
    for image in references:
        sentences = [[str(word) for word in row[: np.count_nonzero(row) + 1]] for row in image]
        for ngram in {tuple(s[at : at + n]) for s in sentences for n in range(1, 5) for at in range(len(s) - n + 1)}:
            frequencies[ngram] += 1
    return {"document_frequency": frequencies, "ref_len": len(references)}


class Peer:
    def __init__(self, references, words, regions, feature_size, hidden=512):
        from captioning.models.AttModel import UpDownModel
        from captioning.modules.loss_wrapper import LossWrapper
        from captioning.utils import opts

        sys.argv[1:] = []
        self.options = options = opts.parse_opt()
        vars(options).update(
            vocab_size=words,
            vocab={str(number): f"w{number}" for number in range(1, words + 1)},
            max_length=MAX_LENGTH,
            fc_feat_size=feature_size,
            att_feat_size=feature_size,
            rnn_size=hidden,
            input_encoding_size=hidden,
            att_hid_size=hidden,
            train_sample_n=5,
            structure_loss_type="new_self_critical",  # the mean-of-samples baseline, like ours
            structure_loss_weight=1,
        )
        self.model = UpDownModel(options)
        self.losses, self.optimizer = LossWrapper(self.model, options), torch.optim.Adam(self.model.parameters(), 1e-6)
        self.references, self.regions = np.minimum(references, words), torch.rand(50, regions, feature_size)

    def step(self, images, self_critical=False):
        references, regions = self.references[:images], self.regions[:images]
        labels = torch.from_numpy(np.pad(references, [(0, 0), (0, 0), (1, 1)]))
        masks = (torch.arange(labels.shape[2]) < (labels > 0).sum(2, keepdim=True) + 2).float()
        self.model.train()
        self.optimizer.zero_grad()
        inputs = (regions.mean(1), regions, labels, masks, None, references, torch.arange(images))
        self.losses(*inputs, False, self_critical, False)["loss"].mean().backward()
        torch.nn.utils.clip_grad_value_(self.model.parameters(), self.options.grad_clip_value)
        self.optimizer.step()

    @torch.no_grad()
    def beam(self, images):
        self.model.eval()
        regions = self.regions[:images]
        self.model(regions.mean(1), regions, None, opt={"beam_size": 3, "sample_n": 1}, mode="sample")


@torch.inference_mode()
def encoding_ms():
    """For each photo, at the better of two batch sizes, once the model is loaded."""
    backbone, photos = AutoModel.from_pretrained("facebook/dinov2-small"), sorted(PHOTOS.iterdir())[:32]

    def encode(batch_size):
        for start in range(0, len(photos), batch_size):
            pixels = [Image.open(path).convert("RGB").resize((224, 224)) for path in photos[start : start + batch_size]]
            backbone(torch.from_numpy(np.stack(pixels)).permute(0, 3, 1, 2) / 255)

    return min(median_ms(partial(encode, batch_size), 1) for batch_size in (2, 16)) / len(photos)


def times():
    from captioning.utils import rewards

    captions = [[word + 1 for word in words] + [0] * (MAX_LENGTH - len(words)) for words in json.load(sys.stdin)]
    references, square = np.reshape(captions, (-1, 5, MAX_LENGTH)), torch.randn(2048, 2048)
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        Path("data").mkdir()
        Path("data/frequencies.p").write_bytes(pickle.dumps(document_frequencies(references)))
        rewards.CiderD_scorer = import_module("pyciderevalcap.ciderD.ciderD").CiderD(df="frequencies")
    coco, samples = Peer(references, 10_000, 36, 2048), torch.from_numpy(references[1:51].reshape(250, -1))
    flickr = Peer(references, 2922, 37, 384)
    epoch = median_ms(lambda: flickr.step(20), 5) / 1000 * 6000 / 20  # without reading or validation
    return {
        "2048³ float32 product": median_ms(lambda: square @ square, 10),
        "XE step, 50 images": median_ms(lambda: coco.step(50), 2),
        "XE step, 10 images": median_ms(lambda: coco.step(10), 5),
        "SCST step, 10 images × 5 samples": median_ms(lambda: coco.step(10, self_critical=True), 5),
        "CIDEr-D reward, 300 captions": median_ms(
            lambda: rewards.get_self_critical_reward(samples[:50], references[:50], samples, coco.options), 5
        ),
        "Beam 3, 1 image": median_ms(lambda: coco.beam(1), 5),
        "Beam 3, 50 images": median_ms(lambda: coco.beam(50), 2),
        "XE epoch on Flickr8k": epoch,
        "To the peer's best validation CIDEr": 7 * epoch,
        "`prepare`, for each photo": encoding_ms(),
    }


with contextlib.redirect_stdout(sys.stderr):
    measured = times()
print(json.dumps(measured))
