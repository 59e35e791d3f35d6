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
    unknown_word_factor: float = 0.5  # for each word of `include` or `prefix` that the model has never learnt
    least_keyword_chance: float = 0.5

    # Everyday names
    name_slot_gain: float = 3.0  # so that the few steps with a rare slot are enough to learn its vector
    name_scale: float = 112.0  # from a cosine to a logit, as SigLIP 2 learnt it
    least_exact_chance: float = 0.3  # below this, a name's kind is said in its place
    # A caption gets the name where these give a sum above 0. It is a logistic regression on validation photos.
    name_chance_weight: float = 4.9
    name_cosine_weight: float = 20.0
    name_detected_weight: float = -4.7  # the attribute detector sees the name itself, so the decoder can say it
    name_at_home_weight: float = -11.9  # it is sure of many attributes, so the decoder has words for this photo
    name_bias: float = -6.3
    # Where the detector sees a person at all, an animal is named only if its kind is nearly certain.
    least_person_chance: float = 0.08
    animal_beside_person_chance: float = 0.85
    # Another logistic regression, for the chance that the name is right.
    right_name_weight: float = 3.0
    right_kind_weight: float = 1.7
    right_name_bias: float = -1.3
    recognition_support: float = 3.0  # in nats: even a caption with no name is more often right for a recognised photo
    least_keyword_name_chance: float = 0.7
    most_kind_gap: float = 0.075  # a kind whose cosine is lower still is of another sense: a nautilus's is submarine
    least_chance_after_name: float = 0.05  # a caption ends at its name, if a later word's attribute is less likely

    # A user's own names
    own_name_lead: float = 0.02  # the cosine by which a listed name may trail the nearest everyday one
    least_example_cosine: float = 0.4
    example_scale: float = 20.0
    least_role_chance: float = 0.2
