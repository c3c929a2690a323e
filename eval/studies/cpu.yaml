# About three and a half hours of one core. An arm goes on from the adapter of the arm that it is `after`.
format: 1
model: hf:HuggingFaceTB/SmolLM2-360M-Instruct
train: starter:train
validation: starter:validation
test: starter:test
tests:
  excerpts: {excerpts: true, word_labels: true, controls: false}
  whole: {word_labels: true, controls: false, limit: 32}
arms:
  plain:
    mode: score
    tests: []
    sft:
      data: starter:plain
      answers_only: true
      excerpts: true
      word_labels: true
      epochs: 1
      learning_rate: 0.0002
      trainer: {lr_scheduler_type: constant_with_warmup, warmup_steps: 4}
  answers:
    mode: score
    after: plain
    tests: [excerpts]
    sft: {answers_only: true, excerpts: true, word_labels: true, epochs: 2, learning_rate: 0.0002}
  more:
    mode: score
    after: answers
    sft: {answers_only: true, excerpts: true, word_labels: true, epochs: 1, learning_rate: 0.0002, seed: 1}
  grpo:
    mode: score
    after: more
    grpo: {mode: direct, excerpts: true, word_labels: true, steps: 40, rollouts: 8, max_tokens: 3}
