"""The reader: an encoder finds the turns on a statement, and an NLI model judges them."""
