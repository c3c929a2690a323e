# CQ-Bench's recipe (arXiv 2504.01127). It needs OPENAI_API_KEY, a GPU, and access to Llama.
# OpenAI retires the paper's hosted models, so current ones stand in:
#
#   role            the paper     shut down     here
#   writer          gpt-4o-mini   2027-01-14    gpt-6-luna, with thinking off
#   checker, judge  gpt-4o        2027-01-14    gpt-6.1-terra, with thinking off
#   teacher         o3-mini       2026-10-23    gpt-6.2-sol
format: 1
model: meta-llama/Llama-3.2-3B-Instruct
notes:
  - >-
    This follows the paper's recipe, not its data: the statements, prompts, stories and hosted models
    are other ones, and no test statement occurs in training.
    Its figures are not directly comparable with the paper's.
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
  writer: {name: "openai:gpt-6-luna", extra_body: {reasoning_effort: none}}
  checker: {name: "openai:gpt-6.1-terra", extra_body: {reasoning_effort: none}}
  repairs: 1
  votes: 3
  require_recovered: false

distill:
  stories: generated:train
  teacher: {name: "openai:gpt-6.2-sol", thinking_tokens: 8000}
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
  judge: {name: "openai:gpt-6.1-terra", extra_body: {reasoning_effort: none}}
