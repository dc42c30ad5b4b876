name: MIGraphX sweep

on:
  schedule:
    - cron: "23 2 * * *"
  workflow_dispatch:

permissions: {}

jobs:
  select:
    name: Select the cases
    runs-on: ubuntu-latest
    timeout-minutes: 30
    permissions:
      contents: write # to prove, before the GPU is used, that publishing will work
      issues: write # the same
    outputs:
      # Later jobs fetch the list by its id. Any job can replace an artifact, and the new one has another id.
      cases: ${{ steps.cases.outputs.artifact-id }}
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: ./
        with:
          command: select
          args: --check
        env:
          HF_TOKEN: ${{ secrets.HF_TOKEN }} # optional
      - id: cases
        uses: actions/upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f # v7.0.0
        with:
          name: cases
          path: triage-cases
          overwrite: true

  sweep:
    name: Sweep
    needs: select
    runs-on: [self-hosted, rocm]
    timeout-minutes: 360
    permissions:
      contents: read
    strategy:
      fail-fast: false
      matrix:
        shard: [1, 2]
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          artifact-ids: ${{ needs.select.outputs.cases }}
          path: triage-cases
      - uses: ./
        with:
          command: sweep
          backend: migraphx-gpu
          args: --shard ${{ matrix.shard }}/2
        env:
          HF_TOKEN: ${{ secrets.HF_TOKEN }} # optional
      - uses: actions/upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f # v7.0.0
        if: always() # a cancelled or failed sweep keeps its results so far
        with:
          name: results-${{ matrix.shard }}
          path: triage-results
          overwrite: true

  publish:
    name: Publish
    needs: [select, sweep]
    if: always() && needs.select.result == 'success'
    runs-on: ubuntu-latest
    timeout-minutes: 60
    permissions:
      contents: write # the ledger's branch
      issues: write # one issue per signature
      pull-requests: read # they share their numbers with issues
    outputs:
      builds: ${{ steps.bisections.outputs.builds }}
      bisections: ${{ steps.list.outputs.artifact-id }}
    # Publishers take turns through the ledger's own lease. A concurrency group would drop waiting runs.
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        continue-on-error: true # with the runner offline there are none, and the dashboard says so
        with:
          pattern: results-*
          path: triage-results
      - uses: ./
        with:
          command: publish
      - uses: actions/upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f # v7.0.0
        if: always()
        with:
          name: report
          path: triage-results/report.html
          overwrite: true
      - id: bisections
        uses: ./
        with:
          command: select
          args: --bisections
          cases: triage-bisections/cases.json
      - id: list
        uses: actions/upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f # v7.0.0
        if: steps.bisections.outputs.builds == 'true'
        with:
          name: bisections
          path: triage-bisections
          overwrite: true

  # These two run only with build.bisect-regressions set.
  bisect:
    name: Bisect the regressions
    needs: publish
    if: ${{ !cancelled() && needs.publish.outputs.bisections != '' }} # with always(), a cancel would not stop it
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
          artifact-ids: ${{ needs.publish.outputs.bisections }}
          path: triage-cases
      - uses: ./
        with:
          command: build
          backend: migraphx-gpu
      - uses: actions/upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f # v7.0.0
        if: always()
        with:
          name: bisected
          path: triage-results
          overwrite: true

  name-commits:
    name: Name the commits
    needs: [publish, bisect]
    if: always() && needs.publish.outputs.bisections != '' && needs.bisect.result != 'skipped'
    runs-on: ubuntu-latest
    timeout-minutes: 60
    permissions:
      contents: write # the ledger's branch
      issues: write # each issue names its commit
      pull-requests: read # and that commit's pull request
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          artifact-ids: ${{ needs.publish.outputs.bisections }}
          path: triage-cases
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        continue-on-error: true # a job that died left none, and the next night tries again
        with:
          name: bisected
          path: triage-results
      - uses: ./
        with:
          command: publish
