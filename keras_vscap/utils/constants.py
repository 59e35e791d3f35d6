"""The numbers that shape a model's output, beyond its weights and settings. Loads without TensorFlow."""

from dataclasses import dataclass

from keras_vscap.utils.settings import Settings


@dataclass(frozen=True)
class Constants(Settings):
    """Each model stores its own. So a change to these defaults reaches new models only."""

    # The attribute gate. Chances of 0 and 1 are kept for what is known, and not detected.
    least_detected: float = 1e-5
    most_detected: float = 0.99
    most_evidence: float = 8.0  # in nats, like the next two
    certain: float = 16.0
    ruled_out: float = -200.0
    attribute_gain: float = 3.0  # few attributes are far from 0, so a cell reads them enlarged
    known_input: float = 8.0

    # The cells' inputs
    whole_photo_share: float = 0.25  # at full strength the whole photo would saturate the first cell's gates
    tied_input_spread: float = 0.75
    first_state_noise: float = 0.001  # for CRUR's random first state
    first_state_seed: int = 0

    # The search
    compound_words: int = 14  # left alone, half of a model's compound captions would end with their first clause
    # A banned word that may yet grow into another pays this, and gets it back when it does. Otherwise a model that
    # wants "man" would take it, and then have to write "mans".
    ban_deposit: int = 30
    # By probability alone, a cheap place for an unlikely word is after a finished sentence: "on a bench window". So
    # beams also rank by how likely an included word was in its place, and how likely the sentence was to go on there.
    fit_weight: float = 0.5
    going_on_weight: float = 3.0

    # The confidence
    least_word_chance: float = 1e-3  # so that one word which the detector misses does not outweigh all the others
