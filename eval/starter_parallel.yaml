# The recipe of starter:parallel: cqgen generate --config eval/starter_parallel.yaml --out runs/parallel
stories: 20
twins: false
language: [en, es, ja, hi]
exclude: starter:train
values_per_story: 3
words: [200, 450]
writer: batch:claude-writer
checker: batch:claude-checker
votes: 1
repairs: 0
seed: 2
