"""The book: what its chapters call, and what builds them into a site."""
