"""SigLIP 2's multilingual text tower. Of its padding positions, those that act alike are run only once."""

import os
import unicodedata
from collections.abc import Callable, Sequence
from functools import cached_property

import keras
import numpy as np
import sentencepiece
import tensorflow as tf
from ai_edge_litert.interpreter import Interpreter

from keras_vscap.vision.lite import to_tflite
from keras_vscap.vision.porting import TorchWeights
from keras_vscap.vision.weights import HUB_MODELS, TEXT_TOWER, Pretrained, download

TOWER, TOKENIZER_NAME = "siglip2-base", "tokenizer.model"
PAD, END = 0, 1
POSITIONS = 64  # it was trained on no other length, reads its padding, and gives the last position's output
LAYERS, HEADS, SIZE = 12, 12, 768
BATCH_SIZE = 8
INT8_FROM = 1000  # sentences; for fewer, converting the tower takes longer than it saves
ABSENT = -1e4  # the log count of a place that only fills a batch

# Each position of the padding has a role of its own, and neighbours differ. These groups are Ward's clusters of their
# states. A group's first position that is padding stands for all of them.
ALIKE = (
    (37, 11, 15, 10, 20, 22, 32),
    (52, 56, 59, 38, 31, 44, 41, 43, 62),
    (25, 35, 13, 51, 21, 18, 40, 61, 17),
    (34, 36),
    (19, 54),
    (24, 50),
    (12, 23),
    (28, 57),
)

Forward = Callable[..., dict[str, np.ndarray]]


class TextTower:
    """Gives each sentence a vector of unit length. It loads on first use.

    Args:
        expected: About how many sentences will come, which decides the quicker way to run.
        alike: Groups of padding positions. With none, the tower is exact.
    """

    def __init__(self, expected: int = 0, alike: Sequence[Sequence[int]] = ALIKE) -> None:
        self._expected, self._alike = expected, alike

    def __call__(self, sentences: Sequence[str]) -> np.ndarray:
        inputs = [self._embed(sentence) for sentence in sentences]
        by_length = np.argsort([len(counts) for _, counts in inputs], kind="stable")
        vectors = np.zeros((len(inputs), SIZE), np.float32)
        for first in range(0, len(inputs), BATCH_SIZE):
            rows = by_length[first : first + BATCH_SIZE]
            vectors[rows] = self._run([inputs[row] for row in rows])
        return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)

    def token_ids(self, sentence: str) -> list[int]:
        """As in its training: lower case, no start token, and an end token even where the sentence is cut."""
        text = unicodedata.normalize("NFC", " ".join(sentence.lower().split()))
        return [*self._tokenizer.encode(text)[: POSITIONS - 1], END]

    def _embed(self, sentence: str) -> tuple[np.ndarray, np.ndarray]:
        """The first states of the positions that are run, and how many positions each stands for."""
        ids, counts = self.token_ids(sentence), dict.fromkeys(range(POSITIONS), 1)
        for group in self._alike:
            if padding := [position for position in group if position >= len(ids)]:
                counts[padding[0]] += sum(map(counts.pop, padding[1:]))
        positions, padded = list(counts), np.pad(ids, (0, POSITIONS - len(ids)), constant_values=PAD)
        by_token = self._weights.rows("embeddings.token_embedding.weight", padded[positions].tolist())
        return by_token + self._by_position[positions], np.array(list(counts.values()))

    def _run(self, inputs: list[tuple[np.ndarray, np.ndarray]]) -> np.ndarray:
        length = max(len(counts) for _, counts in inputs)
        states = np.zeros((BATCH_SIZE, length, SIZE), np.float32)
        log_counts = np.full((BATCH_SIZE, 1, 1, length), ABSENT, np.float32)
        for row, (embedded, counts) in enumerate(inputs):  # aligned at the end, where the output is
            states[row, -len(counts) :] = embedded
            log_counts[row, ..., -len(counts) :] = np.log(counts)
        return self._forward(states=states, log_counts=log_counts)["vectors"][: len(inputs)]

    @cached_property
    def _weights(self) -> TorchWeights:
        return TorchWeights(Pretrained.find(TOWER, tower=TEXT_TOWER), f"{TEXT_TOWER}.")

    @cached_property
    def _tokenizer(self) -> sentencepiece.SentencePieceProcessor:
        hub = HUB_MODELS[TOWER]
        return sentencepiece.SentencePieceProcessor(str(download(hub.repository, TOKENIZER_NAME, hub.revision)))

    @cached_property
    def _by_position(self) -> np.ndarray:
        return self._weights["embeddings.position_embedding.weight"]

    @cached_property
    def _forward(self) -> Forward:
        transformer = _Transformer(self._weights)
        signature = [
            tf.TensorSpec([BATCH_SIZE, None, SIZE], name="states"),
            tf.TensorSpec([BATCH_SIZE, 1, 1, None], name="log_counts"),
        ]
        forward = tf.function(transformer.forward, signature, autograph=False)
        if self._expected < INT8_FROM or tf.config.list_physical_devices("GPU"):
            return forward
        threads = tf.config.threading.get_intra_op_parallelism_threads() or os.cpu_count()
        model = to_tflite(forward, transformer.variables, "int8")
        return Interpreter(model_content=model, num_threads=threads).get_signature_runner()


class _Transformer:
    """KerasHub's has no bias on the attention's logits. Only the length is left open here, as XNNPACK requires."""

    def __init__(self, weights: TorchWeights) -> None:
        parts = ["layer_norm1", "layer_norm2", "mlp.fc1", "mlp.fc2"]
        parts += [f"self_attn.{role}_proj" for role in ("q", "k", "v", "out")]
        names = [f"encoder.layers.{number}.{part}" for number in range(LAYERS) for part in parts]
        self._pairs = {
            name: [keras.Variable(array, trainable=False) for array in weights.pair(name)]
            for name in (*names, "final_layer_norm", "head")
        }
        self.variables = keras.tree.flatten(self._pairs)

    def forward(self, states: tf.Tensor, log_counts: tf.Tensor) -> dict[str, tf.Tensor]:
        for number in range(LAYERS):
            name = f"encoder.layers.{number}"
            keys = queries = self._norm(states, f"{name}.layer_norm1")
            if number == LAYERS - 1:  # nothing reads the other positions' outputs
                states, queries = states[:, -1:], queries[:, -1:]
            states += self._attend(queries, keys, log_counts, f"{name}.self_attn")
            hidden = self._dense(self._norm(states, f"{name}.layer_norm2"), f"{name}.mlp.fc1")
            states += self._dense(tf.nn.gelu(hidden, approximate=True), f"{name}.mlp.fc2")
        return {"vectors": self._dense(self._norm(states, "final_layer_norm"), "head")[:, 0]}

    def _attend(self, queries: tf.Tensor, keys: tf.Tensor, log_counts: tf.Tensor, name: str) -> tf.Tensor:
        def by_head(states: tf.Tensor, role: str) -> tf.Tensor:  # [sentences, heads, positions, size]
            projected = self._dense(states, f"{name}.{role}_proj")
            return tf.transpose(tf.reshape(projected, [BATCH_SIZE, -1, HEADS, SIZE // HEADS]), [0, 2, 1, 3])

        logits = tf.matmul(by_head(queries, "q"), by_head(keys, "k"), transpose_b=True) * (SIZE // HEADS) ** -0.5
        attended = tf.transpose(tf.nn.softmax(logits + log_counts) @ by_head(keys, "v"), [0, 2, 1, 3])
        return self._dense(tf.reshape(attended, [BATCH_SIZE, -1, SIZE]), f"{name}.out_proj")

    def _dense(self, states: tf.Tensor, name: str) -> tf.Tensor:
        kernel, bias = self._pairs[name]
        rows = tf.matmul(tf.reshape(states, [-1, kernel.shape[1]]), kernel, transpose_b=True) + bias
        return tf.reshape(rows, [BATCH_SIZE, -1, kernel.shape[0]])

    def _norm(self, states: tf.Tensor, name: str) -> tf.Tensor:
        scale, offset = self._pairs[name]
        centred = states - tf.reduce_mean(states, axis=-1, keepdims=True)
        variance = tf.reduce_mean(centred * centred, axis=-1, keepdims=True)
        return centred * tf.math.rsqrt(variance + 1e-6) * scale + offset
