"""The figures of the CQ-Bench paper, for orientation."""

from cqgen.report.document import Table

PAPER = Table(
    "From another set: the CQ-Bench paper",
    ["", "AD F1", "AD merged F1", "VS F1", "VE recall"],
    [
        ["People (25 stories)", 0.689, None, 0.765, None],
        ["o1", 0.622, 0.811, 0.809, 0.610],
        ["DeepSeek-R1", 0.635, 0.837, 0.814, 0.736],
        ["o3-mini", 0.661, 0.793, 0.779, 0.598],
        ["GPT-4o-mini", 0.639, 0.820, 0.576, 0.602],
        ["Llama-3.2-3B", 0.372, 0.480, 0.100, None],
    ],
    "Liu et al., arXiv 2504.01127. Other stories, prompts and graders, and no intervals: "
    "these are not comparable with the scores above.",
    detail=True,
)
