name: MIGraphX retest

# Anyone can start this. It checks out only the default branch, and the comment never reaches a shell.
on:
  issue_comment: # zizmor: ignore[dangerous-triggers]
    types: [created]

permissions: {}

# No concurrency group, here or below: a group cancels the run that was waiting, and its request with it.
jobs:
  check:
    name: Check the comment
    # This only saves a job. The bot itself checks the comment, and asks the API for its author's permission.
    if: >-
      github.event.comment.user.type != 'Bot' &&
      (contains(github.event.comment.body, '/retest') || contains(github.event.comment.body, '/split') ||
      contains(github.event.comment.body, '/tie') || contains(github.event.comment.body, '/untie') ||
      contains(github.event.comment.body, '/bisect'))
    runs-on: ubuntu-latest
    timeout-minutes: 15
    permissions:
      contents: read
      issues: write # to react, and to answer a wrong command
      pull-requests: write # the same, and to learn a pull request's head
    outputs:
      accepted: ${{ steps.comment.outputs.accepted }}
      builds: ${{ steps.comment.outputs.builds }}
      models: ${{ steps.comment.outputs.models }}
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - id: comment
        uses: acme/bot@v1
        with:
          command: comment
          args: --may-build
        env:
          HF_TOKEN: ${{ secrets.HF_TOKEN }} # optional
      - uses: actions/upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f # v7.0.0
        if: steps.comment.outputs.accepted == 'true'
        with:
          name: cases
          path: triage-cases
          overwrite: true

  sweep:
    name: Retest
    needs: check
    if: needs.check.outputs.accepted == 'true' && needs.check.outputs.models != '0'
    runs-on: [self-hosted, rocm]
    timeout-minutes: 360
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          name: cases
          path: triage-cases
      - uses: acme/bot@v1
        with:
          command: sweep
          backend: migraphx-gpu
        env:
          HF_TOKEN: ${{ secrets.HF_TOKEN }} # optional
      - uses: actions/upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f # v7.0.0
        if: always()
        with:
          name: results-retest
          path: triage-results
          overwrite: true

  # With build.pull-requests set, this runs a contributor's code. So it has no secret, and no token that writes.
  build:
    name: Build
    needs: check
    if: needs.check.outputs.builds == 'true'
    runs-on: [self-hosted, rocm]
    timeout-minutes: 480
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          name: cases
          path: triage-cases
      - uses: acme/bot@v1
        with:
          command: build
          backend: migraphx-gpu
      - uses: actions/upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f # v7.0.0
        if: always()
        with:
          name: results-build
          path: triage-results
          overwrite: true

  answer:
    name: Answer
    needs: [check, sweep, build]
    if: always() && needs.check.outputs.accepted == 'true'
    runs-on: ubuntu-latest
    timeout-minutes: 60
    permissions:
      contents: write # the ledger's branch
      issues: write # the answer, and what follows from it
      pull-requests: write # the answer on a pull request
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          name: cases
          path: triage-cases
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        continue-on-error: true # a sweep job that died left none, and the answer says so
        with:
          pattern: results-*
          path: triage-results
      - uses: acme/bot@v1
        with:
          command: publish
