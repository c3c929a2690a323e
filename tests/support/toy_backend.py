"""The smallest backend: it answers every question with the letter that is its name, as in `toy:B`."""

from cqgen.models.interface import Backend, Reply, Scores


class ToyBackend(Backend):
    def identity(self):
        return {"backend": "toy", "model": self._spec.target}

    def generate(self, requests):
        for request in requests:
            yield Reply(request.id, f"Answer: {self._spec.target}", "stop")

    def score(self, requests):
        for scoring in requests:
            for question in scoring.questions:
                chances = [0.0 if label == self._spec.target else -9.0 for label in question.labels]
                yield Scores(question.id, chances)
