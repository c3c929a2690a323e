# CQ-Bench's models and settings (arXiv 2504.01127). It needs OPENAI_API_KEY, a GPU, and access to Llama.
format: 1
model: meta-llama/Llama-3.2-3B-Instruct
notes:
  - >-
    This follows the paper's recipe, not its data: the statements, prompts and stories are other ones,
    and no test statement occurs in training. Its figures are not directly comparable with the paper's.
  - >-
    The paper trains GRPO from the base model, as an arm of its own.
    For that, run with --set sft=null --set distill=null.

generate:
  # 500 random stories to train on; 100 a category and 100 in the multiple regime to test on.
  stories: 1000
  splits: {train: 500, test: 500}
  regime: random
  test_regime: [category, category, category, category, multiple]
  words: [500, 900]
  twins: false
  writer: openai:gpt-4o-mini
  checker: openai:gpt-4o
  repairs: 1
  votes: 3
  require_recovered: false

distill:
  stories: generated:train
  teacher: {name: "openai:o3-mini", thinking_tokens: 8000}
  tasks: [ad, vs]
  distractors: paper

sft:
  data: distilled
  epochs: 5
  learning_rate: 0.0001
  lora: {r: 8}

grpo:
  stories: generated:train
  tasks: [ad]
  distractors: paper
  mode: reason
  rollouts: 16
  epochs: 5

eval:
  stories: generated:test
  tasks: [ad, vs, ve]
  distractors: paper
  vs_formula: paper
  mode: reason
  judge: openai:gpt-4o
