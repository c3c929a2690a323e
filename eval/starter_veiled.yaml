# The recipe of starter:veiled: cqgen generate --config eval/starter_veiled.yaml --out runs/veiled
level: veiled
stories: 64
exclude: starter:train
# More values than this crowd a story, and it reads like a puzzle.
values_per_story: 3
words: [600, 1000]
writer: batch:claude-writer
checker: batch:claude-checker
votes: 1
repairs: 0
seed: 1
