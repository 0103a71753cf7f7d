"""Help for whoever writes programs: people in an editor or a notebook, and language models."""
