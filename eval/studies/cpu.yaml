# 16 steps an arm, for a CPU. Each arm tries its `candidates` and keeps the best on validation.
format: 1
model: {name: "hf:HuggingFaceTB/SmolLM2-135M-Instruct", batch_size: 48}
train: starter:train
validation: starter:validation
test: starter:test
modes:
  score: {}
  # Writing is slow, so this mode takes a subset. The starter's longest trace has about 100 tokens.
  reason: {limit: 24, max_tokens: 128}
arms:
  answers:
    mode: score
    sft: {answers_only: true, limit: 16, epochs: 1}
    candidates: [{learning_rate: 0.0001}, {learning_rate: 0.0003}]
  traces:
    mode: reason
    sft: {limit: 16, epochs: 1}
    candidates: [{learning_rate: 0.0001}, {learning_rate: 0.0003}]
  grpo:
    mode: score
    grpo: {mode: direct, steps: 16, rollouts: 8, max_tokens: 10, both_orders: true}
    candidates: [{learning_rate: 0.00002}, {learning_rate: 0.0001}]
