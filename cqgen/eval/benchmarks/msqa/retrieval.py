"""BM25 over a user's passages, also in scripts that put no spaces between words."""

from itertools import pairwise

from cqgen.data.files.hub import source_rows
from cqgen.domain.text import units
from cqgen.errors import InputError
from cqgen.eval.benchmarks.companion import filled


class Passages:
    def __init__(self, source: str) -> None:
        import bm25s

        rows = source_rows(source, {"text": ("passage", "content", "contents")}, ("title",))
        texts = ("\n".join(filter(None, (row.text("title"), filled(row, "text")))) for row in rows)
        self.texts = list(dict.fromkeys(texts))
        terms = [_terms(text) for text in self.texts]
        if not any(terms):
            raise InputError(f"{source} holds no words to search. Put each passage in a `text` column.")
        self._index = bm25s.BM25()
        self._index.index(terms, show_progress=False)

    def best(self, question: str, count: int) -> list[str]:
        """Return up to `count` passages that share a term with the question, best first."""
        if not (terms := _terms(question)):
            return []
        scores = self._index.get_scores(terms)
        return [self.texts[at] for at in (-scores).argsort(kind="stable")[:count] if scores[at] > 0]


def _terms(text: str) -> list[str]:
    """Return a text's units and their pairs. In Chinese or Thai, pairs of characters stand for words."""
    single = units(text)
    return single + [f"{first} {second}" for first, second in pairwise(single)]
