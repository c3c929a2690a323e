"""Names and numbers as every report prints them."""

COMPANIONS = {"global-mmlu": "Global-MMLU", "msqa": "MSQA", "rubric": "Rubric"}
ANY_REPLY_COUNTS = ("msqa", "rubric")
"""The tasks whose judge reads any reply, so that no gain is one of format."""
_LABELS = {
    "f1": "F1",
    "macro_f1": "macro-F1",
    "merged_f1": "merged F1",
    "commonest": "commonest option",
    "every_candidate": "every candidate",
    "vague_value": "one vague value",
    "ad": "Attitude detection (AD)",
    "vs": "Value selection (VS)",
    "ve": "Value extraction (VE)",
    "cs_accuracy": "CS accuracy",
    "ca_accuracy": "CA accuracy",
    "overall_fail_rate": "overall questions failed",
    "prompt_fail_rate": "prompts failed",
    "eval_loss": "validation loss",
    "eval_reward": "validation reward",
    "grad_norm": "gradient norm",
    "resource": "resource level",
    **{key: key.upper() for key in ("f", "co", "na", "in", "cga")},
    **COMPANIONS,
}


def task_name(task: str) -> str:
    return COMPANIONS.get(task, task.upper())


def label(key: str) -> str:
    return _LABELS.get(key, key.replace("_", " "))


def p_text(p: float) -> str:
    if p < 0.001:
        return "<0.001"
    # Rounding must not carry a p across the line that it is judged by.
    return f"{min(p, 0.049) if p < 0.05 else p:.3f}"


def p_phrase(p: float) -> str:
    return "p < 0.001" if p < 0.001 else f"p = {p_text(p)}"


def number_text(number: float) -> str:
    if isinstance(number, int) or abs(number) >= 1000:
        return f"{number:,.0f}"
    return f"{number:.2g}" if 0 < abs(number) < 0.001 else f"{number:.3f}"
