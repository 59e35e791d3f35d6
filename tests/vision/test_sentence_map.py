import keras_hub
import numpy as np
import pytest

from keras_vscap.vision.description import EncoderDescription
from keras_vscap.vision.porting import TorchWeights
from keras_vscap.vision.sentence_map import NOISE_SCALE, SentenceMap
from keras_vscap.vision.siglip import port_blocks
from keras_vscap.vision.text_tower import LAYERS, POSITIONS, SIZE, TextTower
from keras_vscap.vision.weights import TEXT_TOWER, Pretrained


def test_the_fit_finds_a_known_map_and_its_noise():
    random = np.random.default_rng(0)
    sentences, kernel, root = random.normal(size=(4000, 6)), random.normal(size=(6, 3)), random.normal(size=(3, 3))
    photos = sentences @ kernel + 5 + random.normal(size=(4000, 3)) @ root
    fitted = SentenceMap.fit(EncoderDescription(identity="toy", feature_size=3), sentences, photos, np.arange(4000))
    np.testing.assert_allclose(fitted(np.eye(6)), kernel + 5, atol=0.15)
    np.testing.assert_allclose(fitted.noise.T @ fitted.noise / NOISE_SCALE**2, root.T @ root, atol=0.25)
    assert abs(fitted.explained_variance - (kernel**2).sum() / ((kernel**2).sum() + (root**2).sum())) < 0.02


@pytest.mark.slow
def test_the_text_tower_matches_keras_hubs(shared):
    sentences, tower = ["A dog runs on the grass.", "Zwei Männer überqueren eine Straße im Regen."], TextTower()
    ids = np.array([(tower.token_ids(sentence) + [0] * POSITIONS)[:POSITIONS] for sentence in sentences])
    used, renumbered = np.unique(ids, return_inverse=True)

    weights = TorchWeights(Pretrained.find("siglip2-base", tower=TEXT_TOWER), f"{TEXT_TOWER}.")
    theirs = keras_hub.models.SigLIPTextEncoder(len(used), SIZE, SIZE, LAYERS, num_heads=12, intermediate_dim=4 * SIZE)
    theirs.embedding.token_embedding.set_weights([weights["embeddings.token_embedding.weight"][used]])
    theirs.embedding.position_embedding.set_weights([weights["embeddings.position_embedding.weight"]])
    port_blocks(weights, theirs.encoder_layers)
    weights.norm(theirs.post_layer_norm, "final_layer_norm")
    weights.dense(theirs.head, "head")
    expected = theirs({"token_ids": renumbered.reshape(ids.shape)}).numpy()
    expected /= np.linalg.norm(expected, axis=1, keepdims=True)

    assert (tower(sentences) * expected).sum(axis=1).min() > 0.85
    tower._alike = ()
    np.testing.assert_allclose(tower(sentences), expected, atol=1e-4)
