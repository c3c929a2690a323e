"""What whoever reads an inference must know. The notes go to the manifest, the terminal and the page."""

from cqgen.infer.settings import InferSettings
from cqgen.models.spec import FINDER, READER, ModelSpec

NO_FINDING = "These are a model's readings of a text, and no finding about a person."
MEASURED = (
    "On the model-written stories of starter:test, builtin:reader read 69% of the shown three-way "
    "attitudes rightly, and left 93% of the statements that were not shown alone. On arguments that "
    "people wrote and labelled (ArgKP), the figures were 83% and 99%. It reads English only, and "
    "its error on your conversations may differ."
)
"""What eval/inference.py gives. docs/inferring.md has the same figures, with their intervals."""
UNMEASURED = "This model's error is not known here. `cqgen eval` measures it on labelled stories."


def cautions(settings: InferSettings) -> list[str]:
    """Return the notes of a run. The measured error holds only for the default model with its own finder."""
    model, default, finder = settings.model, ModelSpec(name=READER), ModelSpec(name=FINDER)
    measured = (
        model.adapter == default.adapter
        and model.fingerprint() == default.fingerprint()
        and (settings.finder or finder).fingerprint() == finder.fingerprint()
    )
    return [NO_FINDING, MEASURED if measured else UNMEASURED]
