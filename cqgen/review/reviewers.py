"""Whether a sheet is a person's work or a model's."""

import re

from cqgen.domain.records import ReviewerKind

# Matched against the name in lower case, with spaces for underscores.
_MODEL = re.compile(
    r"\b(hf|vllm|openai|batch|nli|builtin):"
    r"|gpt|\b(llm|model|openai|anthropic|llama|qwen|deepseek|gemini|mistral|mixtral|grok|copilot|smollm"
    r"|opus|sonnet|haiku)(?![a-z])|\bo[134]\b|\b(claude|gemma|phi|kimi|glm)[ -]?\d"
)
_ALSO_A_GIVEN_NAME = re.compile(r"\b(claude|gemma|kimi)\b")


def kind_of(name: str, stated: ReviewerKind, people: bool) -> ReviewerKind:
    """Return what a reviewer is, from their name and what their sheet `stated`.

    `people` is the user's word for the sheets that state nothing. A model's name outweighs both.
    """
    plain = name.casefold().replace("_", " ")
    if _MODEL.search(plain) or (stated == "unstated" and _ALSO_A_GIVEN_NAME.search(plain)):
        return "model"
    return "person" if people and stated == "unstated" else stated
