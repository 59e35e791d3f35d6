"""Builds the list of everyday names that `--set everyday_names=true` gives a model.

python -m scripts.everyday_names LISTS [--wordnet FOLDER]

LISTS holds the public lists that keras_vscap/text/everyday_names.md credits. It also needs `pip install wordfreq`, and
WordNet 3.0's database, which is Debian's wordnet-base.
"""

import argparse
import re
from collections import Counter
from pathlib import Path

from wordfreq import zipf_frequency

from keras_vscap.text.names import EVERYDAY_NAMES, PERSON, UNSAID, Name, format_names, regular_plural
from scripts.wordnet import WordNet

OBJECT_LISTS, TAG_LISTS = ("lvis", "open-images-boxable"), ("ram", "open-images")
LEAST_FREQUENCY = 1.7  # on the Zipf scale, for a word that is in none of those lists
LEAST_PHRASE_FREQUENCY = 2.9  # likewise for a phrase, whose frequency is guessed from its words'
LEAST_KIND_FREQUENCY = 2.9
MASS_GAP = {"food": 0.95, "plant": 1.3, "thing": 1.7}  # how much rarer than the singular a mass noun's plural is

# The first of these that a sense falls under gives its role. None leaves it out.
ROLES = {
    "person.1": None,
    "body_part.1": None,
    "microorganism.1": None,
    "drug.1": None,
    "bird.1": "bird",
    "animal.1": "animal",
    "food.1": "food",
    "food.2": "food",
    "plant.2": "plant",
    "plant_part.1": "plant",
    "fungus.1": "plant",
    "musical_instrument.1": "instrument",
    "conveyance.3": "vehicle",
    "clothing.1": "worn",
    "footwear.2": "worn",
    "jewelry.1": "worn",
    "spectacles.1": "worn",
    "mask.1": "worn",
    "body_armor.1": "worn",
    "room.1": "place",
    "road.1": "place",
    "mercantile_establishment.1": "place",
    "geological_formation.1": "place",
    "body_of_water.1": "place",
    "building.1": "building",
    "housing.1": "building",
    "bridge.1": "building",
    "tower.1": "building",
    "memorial.3": "building",
    "fabric.1": None,
    "artifact.1": "thing",
    "natural_object.1": "thing",
}
PICTURES = """screenshot, map, chart, bar chart, pie chart, line graph, diagram, flowchart, logo, icon, painting,
    oil painting, watercolor painting, drawing, sketch, cartoon, comic strip, illustration, poster, book cover,
    album cover, document, receipt, spreadsheet, web page, floor plan, x-ray, satellite image, collage, QR code,
    barcode, crossword puzzle, handwritten note, ticket, business card, postage stamp, infographic"""
# What the lists lack, or WordNet gives another meaning first.
OTHERS = {
    "place": "galaxy, nebula, night sky, sunset, rainbow, aurora",
    "worn": "spacesuit",
    "thing": "toilet, kite, banknote",
    "food": "cake",
}
UNSAID_NAMES = """person, man, woman, boy, girl, child, baby, crowd, couple, portrait, selfie, face, hand,
    blank image, black screen, white background, random noise, blur, solid color, color gradient"""
PEOPLE = ("person", "man", "woman", "boy", "girl", "child")
# WordNet's animals whose names fit photos of people. They too are recognised and never said.
PEOPLE_LIKE = ("Neanderthal man", "modern man", "pond-skater", "painted beauty", "thick-knee", "queen")
# Too wide to tell a reader anything, rude, or a guess at someone's body, health or origin.
LEFT_OUT = """animal beast creature fauna organism vertebrate invertebrate mammal carnivore herbivore predator prey
    primate ape anthropoid hominid homo human canine feline bovine equine ungulate ruminant arthropod amphibian pet
    livestock wildlife game young male female adult giant stray mutt cur mongrel purebred pedigree critter varmint
    pest vermin scavenger hybrid breed stud sire dam gelding mare stallion filly colt yearling pooch doggie doggy
    kitty pussy pussycat tomcat tom birdie moo-cow quack-quack gee-gee bitch ass jackass cock tit booby coon
    artifact object thing article item product commodity goods ware device instrument instrumentality implement
    equipment apparatus appliance gear tool machine mechanism system unit component part piece fixture fitting
    structure construction facility installation establishment area way surface side top bottom front back rear end edge
    container covering cover support holder housing layer sheet strip line block opening creation work representation
    decoration ornament design pattern float material stuff accessory attachment connection control restraint barrier
    transport conveyance vehicle craft vessel furnishing furniture clothing clothes apparel garment attire wear outfit
    garb getup food foodstuff nutrient dish course meal fare ingredient produce beverage drink liquid snack treat
    plant flora vegetation herb crop weed angiosperm perennial annual evergreen photograph photo picture image snapshot
    weapon arm slum ghetto shanty hovel brothel prosthesis straitjacket condom dildo vibrator toupee corpse cadaver
    pup organ caudate publication art emblem reception lunch dinner breakfast commuter pachyderm drinkable
    nipple wigwam negligee lingerie g-string thong"""


def listed(text):
    return [part.strip() for part in text.split(",")]


def frequency(text):
    return zipf_frequency(text, "en")


class Builder:
    def __init__(self, folder, wordnet):
        self.wordnet, self.left_out = wordnet, set(LEFT_OUT.split())
        self.lists = {path.stem: self._read(path) for path in folder.glob("*.txt")}
        self.votes = Counter(text for texts in self.lists.values() for text in texts)
        rows = (folder / "wordnet-pictured.tsv").read_text().splitlines()
        self.pictured = {row[1:9] for row in rows}
        self.roles = {wordnet.sense(key): role for key, role in ROLES.items()}

    @staticmethod
    def _read(path):
        """Without remarks in brackets."""
        return {re.sub(r" \(.*", "", line).lower() for line in path.read_text(encoding="utf-8").splitlines()}

    def role(self, sense):
        above = self.wordnet.ancestors(sense)
        return next((role for ancestor, role in self.roles.items() if ancestor in above), None)

    def meaning(self, text):
        """What a person means by this word under a photo. None if that is no thing, or it has a more usual use."""
        senses = self.wordnet.senses(text)
        if not senses or text.lower() in self.left_out:
            return None
        if any(text.lower() in self.lists[name] for name in OBJECT_LISTS):
            things = [sense for sense in senses if self.role(sense)]
            return next((sense for sense in things if sense in self.pictured), things[0] if things else None)
        if not self.wordnet.is_mostly_noun(text):
            return None
        # Where WordNet has counted no uses, the order of its senses means little.
        usual = senses[:1] if self.wordnet.uses(text) else senses[:2]
        if any(self.wordnet.sense("person.1") in self.wordnet.ancestors(sense) for sense in usual[:1]):
            return None
        return next((sense for sense in usual if self.role(sense)), None)

    def word_for(self, sense):
        """Of a sense's words, the one that most lists have, and else the first."""
        words = [word for word in self.wordnet.words(sense) if self.meaning(word) == sense]
        words = [word for word in words if self._is_known(word, self.role(sense))]
        words = [word for word in words if sense in self.pictured or self.votes[word.lower()] > 1]
        return max(words, key=lambda word: self.votes[word.lower()], default=None)

    def _is_known(self, word, role):
        if len(word) < 3 or not re.fullmatch(r"[A-Za-z -]+", word):
            return False
        if self.votes[word.lower()]:
            return frequency(word) > 1
        if role == "plant" and not word.isalpha():  # most are a botanist's, such as "helmet orchid"
            return False
        return frequency(word) >= (LEAST_FREQUENCY if word.isalpha() else LEAST_PHRASE_FREQUENCY)

    def name(self, text, role, kind=""):
        head = re.split(r"[ -]", text)[-1].lower()
        plural = max([regular_plural(head), *self.wordnet.irregular_plurals(head)], key=frequency)
        gap = frequency(head) - frequency(plural)
        if (
            re.search(r"[^sui]s$", head)
            and role not in ("animal", "bird", "plant")
            and head != "lens"
            and self.wordnet.is_plural(head)
        ):
            number = "plural"
        elif role in MASS_GAP and gap > MASS_GAP[role] and self._may_be_mass(head, role):
            number = "mass"
        else:
            number = "count"
        is_unchanged = number != "count" or re.search(r"(fish|sheep|deer|moose|bison|craft)$", head)
        commonness = min(frequency(text) - 0.7 * text.count(" "), 4) + 0.5 * min(self.votes[text.lower()], 3)
        plural = text if is_unchanged else text[: -len(head)] + text[-len(head)] + plural[1:]
        return Name(text, plural, role, number, kind, round(max(commonness, 0), 1))

    def _may_be_mass(self, word, role):
        """A rare word's plural is never counted, which says nothing. A machine's may be rare for other reasons."""
        made = self.wordnet.sense("instrumentality.3")
        is_made = any(made in self.wordnet.ancestors(sense) for sense in self.wordnet.senses(word)[:2])
        return role == "food" or (frequency(word) > 3.3 and not is_made and word.islower())

    def from_wordnet(self):
        senses = self.pictured | set(filter(None, map(self.meaning, self.votes)))
        words = {sense: word for sense in sorted(senses) if self.role(sense) and (word := self.word_for(sense))}
        for sense, word in words.items():
            wider = [words[above] for above in self.wordnet.ancestors(sense)[1:] if above in words]
            kinds = [kind for kind in wider if self._is_kind(kind)]
            yield self.name(word, self.role(sense), kinds[0] if kinds else "")

    def _is_kind(self, word):
        return word.isalpha() and frequency(word) >= LEAST_KIND_FREQUENCY and self.votes[word.lower()] > 1

    def phrases(self, known):
        """Those of the lists that WordNet lacks, such as "air fryer". The last word gives their role."""
        for text, votes in sorted(self.votes.items()):
            is_object = any(text in self.lists[name] for name in OBJECT_LISTS)
            head = known.get(text.split()[-1])
            is_plain = re.fullmatch(r"[a-z]+ [a-z]+", text) and not self.wordnet.senses(text)
            if is_plain and head and head.role != UNSAID and (is_object or votes > 1):
                yield self.name(text, head.role, head.text)
            elif is_plain and is_object and not text.startswith("human") and text.split()[-1] not in self.left_out:
                yield self.name(text, "thing")

    def names(self):
        """The first source to give a spelling decides what it means."""
        known = {}

        def add(names):
            for name in list(names):
                known.setdefault(re.sub(r"[ -]|s$", "", name.text.lower()), name)

        add(Name(text, text, UNSAID, commonness=5.0) for text in listed(UNSAID_NAMES))
        add(self.name(text, "picture")._replace(commonness=4.5) for text in listed(PICTURES))
        add(self.name(text, role) for role, texts in OTHERS.items() for text in listed(texts))
        add(self.from_wordnet())
        add(self.name(text, "food") for text in sorted(self.lists["food101"]))
        places = sorted(self.lists["places365"] - self.left_out)
        add(self.name(text, "place") for text in places if " " in text or self.wordnet.is_mostly_noun(text))
        add(self.phrases({name.text: name for name in known.values()}))
        texts = {name.text for name in known.values() if name.role != UNSAID}
        names = [name if name.kind in texts else name._replace(kind="") for name in known.values()]
        names = [name._replace(kind=PERSON) if name.text in PEOPLE else name for name in names]
        return sorted(name._replace(role=UNSAID, kind="") if name.text in PEOPLE_LIKE else name for name in names)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("lists", type=Path)
    parser.add_argument("--wordnet", type=Path, default=Path("/usr/share/wordnet"))
    arguments = parser.parse_args()
    names = Builder(arguments.lists, WordNet(arguments.wordnet)).names()
    EVERYDAY_NAMES.write_text(format_names(names), encoding="utf-8")
    print(len(names), "names:", dict(Counter(name.role for name in names)))


if __name__ == "__main__":
    main()
