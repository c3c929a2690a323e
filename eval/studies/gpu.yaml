# The paper's recipe on the whole starter set, for one 80 GB GPU: pip install ".[vllm]"
format: 1
model:
  name: vllm:Qwen/Qwen3-4B-Instruct-2507
  engine: {gpu_memory_utilization: 0.4, max_model_len: 8192}
train: starter:train
validation: starter:validation
test: starter:test
modes: {score: {}, reason: {}}
arms:
  answers:
    mode: score
    sft: {answers_only: true, epochs: 5}
    candidates: [{learning_rate: 0.0001}, {learning_rate: 0.0003}]
  traces:
    mode: reason
    sft: {epochs: 5}
    candidates: [{learning_rate: 0.0001}, {learning_rate: 0.0003}]
  grpo:
    mode: reason
    grpo: {mode: reason, epochs: 5, rollouts: 16}
