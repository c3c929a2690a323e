# The full recipe on one 80 GB GPU, with ungated models on vLLM: pip install ".[vllm]"
# Writer and checker share the card, and the writer is in 8 bits to leave both room for their caches.
# They come from different families, so that the checker does not share the writer's blind spots.
format: 1
model:
  name: vllm:Qwen/Qwen3-4B-Instruct-2507
  engine: {gpu_memory_utilization: 0.85, max_model_len: 8192}

generate:
  stories: 1000
  regime: [random, category, multiple, category, random, category]
  splits: {train: 0.6, validation: 0.1, test: 0.3}
  writer:
    name: vllm:Qwen/Qwen3-14B-FP8
    engine: {gpu_memory_utilization: 0.37, max_model_len: 8192}
  checker:
    name: vllm:microsoft/phi-4
    engine: {gpu_memory_utilization: 0.52, max_model_len: 8192}

distill:
  stories: generated:train
  teacher:
    name: vllm:Qwen/Qwen3-14B-FP8
    engine: {gpu_memory_utilization: 0.85, max_model_len: 8192}
  tasks: [ad, vs]

sft:
  data: distilled

grpo:
  stories: generated:train
  tasks: [ad, vs]
  epochs: 1
  validation: generated:validation
  validation_limit: 20

eval:
  stories: generated:test
  tasks: [ad, vs, ve]
  mode: reason
  judge:
    name: vllm:microsoft/phi-4
    engine: {gpu_memory_utilization: 0.85, max_model_len: 8192}
