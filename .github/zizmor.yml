rules:
  self-repository:
    # actionlint does not read `uses: $/`. Users' copies name the action by its commit, which `init` writes in.
    ignore: [sweep.yml, retest.yml]
