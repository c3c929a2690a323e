"""py3langid's scores for a text, several times faster than its own loop over the bytes gives them."""

import unicodedata
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache

import numpy as np


class Detector:
    def __init__(self) -> None:
        from py3langid.langid import MODEL_FILE, LanguageIdentifier

        model = LanguageIdentifier.from_model_file(MODEL_FILE)
        self._moves = np.asarray(model.tk_nextmove).reshape(-1, 256)
        self._rows, self._features = np.asarray(model.tk_row), np.asarray(model.tk_output)
        # They are stored in half precision, which a CPU converts slowly.
        self._weights, self._priors = model.nb_ptc.astype(np.float32), model.nb_pc
        self._codes = model.nb_classes

    def scores(self, text: str) -> dict[str, float]:
        """Return each language's score by its code. The likeliest language has the highest."""
        plain = unicodedata.normalize("NFC", text.lower() if text.isupper() else text)
        data = np.frombuffer(plain.encode(errors="surrogatepass"), dtype=np.uint8)
        # The model's automaton remembers a few bytes, so moving at all places at once soon settles.
        states = np.zeros(len(data) + 1, dtype=np.intp)
        while not np.array_equal(states[1:], moved := self._moves[self._rows[states[:-1]], data]):
            states[1:] = moved
        features = self._features[moved]
        seen, counts = np.unique(features[features >= 0], return_counts=True)
        if not len(seen):
            return dict.fromkeys(self._codes, 0.0)
        scores = np.log1p(counts, dtype=np.float32) @ self._weights[seen] + self._priors
        # A language has a column for each of its scripts, and the highest is kept.
        return {code: score for score, code in sorted(zip(scores.tolist(), self._codes, strict=True))}


@cache
def load_detector() -> Future[Detector]:
    """Start loading the detector in a thread. Call it early to have that done while replies are awaited."""
    return ThreadPoolExecutor(1).submit(Detector)
