# The whole job on one 24 GB GPU, with fewer stories and smaller models: pip install ".[vllm,quantize]"
format: 1
extends: gpu

generate:
  stories: 300
  writer:
    name: vllm:Qwen/Qwen3-8B-AWQ
    engine: {gpu_memory_utilization: 0.42}
  checker:
    name: vllm:microsoft/Phi-4-mini-instruct
    engine: {gpu_memory_utilization: 0.47}

distill:
  teacher:
    name: vllm:Qwen/Qwen3-14B-AWQ

# The card cannot hold a second copy of the student, so rollouts run in transformers, which is slower.
grpo:
  quantize: 4bit
  steps: 60
  rollouts: 8

eval:
  judge:
    name: vllm:microsoft/Phi-4-mini-instruct
