"""Reads the nouns of WordNet 3.0's database files. A sense is its synset's offset."""

from collections import Counter, defaultdict


def _rows(path):
    return [line.split() for line in path.read_text().splitlines() if not line.startswith(" ")]


def _key(text):
    return text.lower().replace(" ", "_")


class WordNet:
    def __init__(self, folder):
        self._words, self._parents = {}, {}
        for sense, _, _, count, *rest in _rows(folder / "data.noun"):
            self._words[sense] = [word.replace("_", " ") for word in rest[: 2 * int(count, 16) : 2]]
            pointers = rest[: rest.index("|")]
            self._parents[sense] = [pointers[place + 1] for place, mark in enumerate(pointers) if mark == "@"]
        self._senses = {row[0]: row[-int(row[2]) :] for row in _rows(folder / "index.noun")}
        self._uses = Counter()  # in WordNet's tagged texts, by the word and whether it was a noun
        for key, _, count in _rows(folder / "cntlist.rev"):
            word, _, part_of_speech = key.partition("%")
            self._uses[word, part_of_speech.startswith("1")] += int(count)
        self._plurals = defaultdict(list)
        for plural, singular, *_ in _rows(folder / "noun.exc"):
            self._plurals[singular].append(plural)

    def sense(self, key):
        """From a key such as "food.2"."""
        word, _, number = key.partition(".")
        return self._senses[word][int(number) - 1]

    def senses(self, text):
        """The most used first. Particular people and places, which have no parents, are left out."""
        return [sense for sense in self._senses.get(_key(text), []) if self._parents[sense]]

    def words(self, sense):
        return self._words[sense]

    def ancestors(self, sense):
        """The sense itself, and then ever wider ones."""
        found = [sense]
        for each in found:
            found += [parent for parent in self._parents[each] if parent not in found]
        return found

    def uses(self, text):
        return self._uses[_key(text), True]

    def is_mostly_noun(self, text):
        return self.uses(text) >= self._uses[_key(text), False]

    def irregular_plurals(self, word):
        return self._plurals[word]

    def is_plural(self, word):
        """For a word that ends in s."""
        stems = (word[:-1], word[:-2], word[:-3] + "y")
        return word not in self._senses or word.endswith(("rs", "es", "ns", "ts")) or any(map(self.senses, stems))
