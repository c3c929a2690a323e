# The recipe of starter:calibration: cqgen generate --config eval/starter_calibration.yaml --out runs/calibration
stories: 56
regime: [random, category]
values: eval/starter_calibration.csv
words: [375, 500]
writer: batch:claude-writer
checker: batch:claude-checker
votes: 1
repairs: 0
seed: 4
