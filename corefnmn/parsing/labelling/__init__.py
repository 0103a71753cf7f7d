"""The weak labeller: rules that write a program for each caption and question of a dialog.

Its programs supervise the program generator (section 4.2 of the paper). A text passes through
`tagging` (spaCy's tags), `phrases` (noun phrases), `discourse` (coreference) and `layouts` (the
program). `conversation` does this for one dialog, and `labeller` is the entry.

The rules have these limits:

- A program holds a question's first two noun phrases and one more pronoun. Negation is dropped, as
  are most conditions on a count: "how many people are sitting" is `Count(Find[people])`.
- People, animals, places and synonyms are known from the short lists of `words`. Any other noun
  counts as a thing.
- "A man and a woman" are two entities, so "they" resolves to one of them or to another plural.
- An antecedent may stand in the question itself ("does the sign have words on it"), where the pool
  cannot supply it.

benchmarks/vispro.py scores the pronouns. Nothing scores the layouts, or the Refer of a noun.
"""
