"""`wayside agent`: a policy or a language model plays an episode, here or on a server."""
