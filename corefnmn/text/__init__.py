"""How a model reads text: vocabularies for modules' arguments, and lexicons for questions."""
