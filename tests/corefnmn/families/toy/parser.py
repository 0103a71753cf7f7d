import numpy as np
from corefnmn.families.toy.network import SHADES

from corefnmn.parsing.interface import Utterance
from corefnmn.text.lexicon import split
from nmn_lang import Count, Exist, Find, Refer


class KeywordParser:
    """Its history is whether the pool has anything."""

    def empty_history(self):
        return False

    def remember(self, history, turn, answer):
        return True

    def parse_caption(self, caption):
        return self._utterance(caption, Find(self._shade(caption) or "bright"), is_caption=True)

    def parse(self, questions, histories):
        return list(map(self._question, questions, histories))

    def readings(self, question, history, width):
        finds = (Find(word) for word in split(question) if word in SHADES)
        programs = [ask(find) for find in finds for ask in (Count, Exist)]
        return [self._utterance(question, p, probability=1 / len(programs)) for p in programs]

    def _question(self, text, has_pool):
        shade, ask = self._shade(text), Count if "many" in split(text) else Exist
        if shade or has_pool:
            return self._utterance(text, ask(Find(shade) if shade else Refer("it")))
        return self._utterance(text, None, warnings=("it names no shade",))

    def _shade(self, text):
        return next((word for word in split(text) if word in SHADES), None)

    def _utterance(self, text, program, **more):
        words = split(text)
        attention = np.full((2, len(words)), 1 / len(words), np.float32)
        return Utterance(text=text, program=program, words=words, attention=attention, **more)
