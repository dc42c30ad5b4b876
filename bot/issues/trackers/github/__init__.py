"""GitHub's API, through PyGithub."""
