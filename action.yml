name: migraphx-triage
description: Sweep ONNX models through AMD's MIGraphX, and keep one GitHub issue per defect.
branding:
  icon: activity
  color: red

inputs:
  command:
    description: run (all in one job), or one of select, sweep, build, publish and comment.
    default: run
  backend:
    description: For run, sweep and build, one or more backends. Needed, so that a runner that lost its GPU goes red.
    default: ""
  sources:
    description: For run and select, one source a line, in place of the settings'.
    default: ""
  config:
    description: The settings file, if it is not .github/migraphx-triage.yml.
    default: ""
  cases:
    description: The list of cases, which select and comment write, and sweep, build and publish read.
    default: triage-cases/cases.json
  results:
    description: The results folder. For publish it may hold one folder for each shard.
    default: triage-results
  args:
    description: More flags for the command, such as --shard 1/4, split at spaces.
    default: ""
  fail-on-regression:
    description: For run and publish, fail the step if a case that used to pass fails.
    default: "false"
  token:
    description: For issues and the ledger's branch. sweep is never given it, and build only fetches with it.
    default: ${{ github.token }}

outputs:
  results:
    description: The results folder.
    value: ${{ steps.triage.outputs.results }}
  passed:
    description: Cases that passed.
    value: ${{ steps.triage.outputs.passed }}
  failed:
    description: Cases that failed.
    value: ${{ steps.triage.outputs.failed }}
  skipped:
    description: Cases that were skipped.
    value: ${{ steps.triage.outputs.skipped }}
  regressions:
    description: Failing cases that used to pass.
    value: ${{ steps.triage.outputs.regressions }}
  opened:
    description: Issues opened.
    value: ${{ steps.triage.outputs.opened }}
  closed:
    description: Issues closed.
    value: ${{ steps.triage.outputs.closed }}
  reopened:
    description: Issues reopened.
    value: ${{ steps.triage.outputs.reopened }}
  accepted:
    description: From comment, true if the comment was a maintainer's valid command.
    value: ${{ steps.triage.outputs.accepted }}
  builds:
    description: From comment and select --bisections, true if the list is for build, and not for sweep.
    value: ${{ steps.triage.outputs.builds }}
  contributed:
    description: From comment, true if build is to run a pull request's code. Answer that from a job that cannot push.
    value: ${{ steps.triage.outputs.contributed }}
  models:
    description: From select and comment, the number of models to run.
    value: ${{ steps.triage.outputs.models }}

runs:
  using: composite
  steps:
    - id: install
      shell: bash
      env:
        TRIAGE_COMMAND: ${{ inputs.command }}
      run: exec bash "$GITHUB_ACTION_PATH/action/install.sh"
    - id: triage
      shell: bash
      env:
        TRIAGE_PYTHON: ${{ steps.install.outputs.python }}
        TRIAGE_COMMAND: ${{ inputs.command }}
        TRIAGE_BACKEND: ${{ inputs.backend }}
        TRIAGE_SOURCES: ${{ inputs.sources }}
        TRIAGE_CONFIG: ${{ inputs.config }}
        TRIAGE_CASES: ${{ inputs.cases }}
        TRIAGE_RESULTS: ${{ inputs.results }}
        TRIAGE_ARGS: ${{ inputs.args }}
        TRIAGE_FAIL_ON_REGRESSION: ${{ inputs.fail-on-regression }}
        GITHUB_TOKEN: ${{ inputs.command != 'sweep' && inputs.token || '' }}
      # exec, here and in the script, so that a cancel's SIGINT reaches the bot and not a shell.
      run: exec bash "$GITHUB_ACTION_PATH/action/run.sh"
