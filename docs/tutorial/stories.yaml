values: docs/tutorial/survey.csv
stories: 30
splits: {train: 1, test: 2}
values_per_story: 3
words: [80, 160]
writer: batch:claude
checker: batch:claude
votes: 1
