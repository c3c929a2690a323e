# The whole job on two CPU cores: write stories, tune the reader, and train a small language model.
format: 1
notes:
  - >-
    The reader reads unstated values, on statements that it never saw. The 135M model learns only plain
    cues ("I agree"): that shows SFT and GRPO at work.
  - "Next: cqgen eval starter:test --model MODEL --controls --out runs/mine"

generate:
  values: bank
  exclude: starter:test
  stories: 6
  values_per_story: 3
  words: [150, 300]
  repairs: 1
  # The lines then take two batches. In float32, one would need up to 14 GiB.
  writer: {name: "hf:HuggingFaceTB/SmolLM2-1.7B-Instruct", batch_size: 96}

reader:
  model: nli:MoritzLaurer/DeBERTa-v3-base-mnli-fever-anli
  sft:
    data: [generated, starter:train]
    topic_share: 0
  eval:
    stories: starter:test
    limit: 48

# A model this small needs hours to learn unstated values, so it gets the positive control's stories.
model: hf:HuggingFaceTB/SmolLM2-135M-Instruct
sft:
  data: starter:cue-train
  answers_only: true
  excerpts: true
  word_labels: true
  epochs: 1
  learning_rate: 0.0003
grpo:
  stories: starter:cue-train
  word_labels: true
  steps: 4
  rollouts: 8
  max_tokens: 4
evaluate_sft: false
eval:
  stories: starter:cue-test
  excerpts: true
  word_labels: true
