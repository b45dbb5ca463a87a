name: pacegate
description: Has a pacegate lab qualify a commit's frame pacing, and exits with the verdict.

inputs:
  url:
    description: The lab's address. Without it, the action waits for the check runs of this run's dispatch.
  token:
    description: A submitter's token. Without it, the job's OIDC token is used.
  project:
    description: The project's name. Only a token needs it.
  audience:
    description: The dashboard's address, if it is not `url`. Only OIDC needs it.
  sha:
    description: The commit. By default the run's own, or a pull request's head.
  build:
    description: A folder or an archive to measure as the commit's build. It needs `url`, and `pacegate` on the runner's PATH.
  target:
    description: Targets, with commas. Blank for all.
  scenario:
    description: Scenarios, with commas. Blank for all.
  preset:
    description: Presets, with commas. Blank for all.
  repeats:
    description: Blank for the project's number.
  allow:
    description: Results that may exit 0 though they are no full check. Either or both of `partial` and `software`, with commas.
  artifacts:
    description: The folder to download into, with one below it for each target. Blank for no download.
    default: pacegate-artifacts
  timeout-minutes:
    description: How long to wait before giving up as inconclusive.
    default: "350"
  poll-seconds:
    description: The time between looks at the check runs.
    default: "30"
  github-token:
    description: Reads the check runs.
    default: ${{ github.token }}

outputs:
  outcome:
    description: The worst of pass, fail, inconclusive, error and cancelled, before waivers.
    value: ${{ steps.verdict.outputs.outcome }}
  conclusion:
    description: The worst of the check runs' conclusions, after waivers.
    value: ${{ steps.verdict.outputs.conclusion }}
  jobs:
    description: The ids of the lab's jobs, as a JSON array.
    value: ${{ steps.verdict.outputs.jobs }}

runs:
  using: composite
  steps:
    - id: verdict
      shell: bash
      run: bash "$GITHUB_ACTION_PATH/pacegate.sh"
      env:
        INPUT_URL: ${{ inputs.url }}
        INPUT_TOKEN: ${{ inputs.token }}
        INPUT_PROJECT: ${{ inputs.project }}
        INPUT_AUDIENCE: ${{ inputs.audience }}
        INPUT_SHA: ${{ inputs.sha || github.event.pull_request.head.sha }}
        INPUT_BUILD: ${{ inputs.build }}
        INPUT_TARGET: ${{ inputs.target }}
        INPUT_SCENARIO: ${{ inputs.scenario }}
        INPUT_PRESET: ${{ inputs.preset }}
        INPUT_REPEATS: ${{ inputs.repeats }}
        INPUT_ALLOW: ${{ inputs.allow }}
        INPUT_ARTIFACTS: ${{ inputs.artifacts }}
        INPUT_TIMEOUT_MINUTES: ${{ inputs.timeout-minutes }}
        INPUT_POLL_SECONDS: ${{ inputs.poll-seconds }}
        INPUT_GITHUB_TOKEN: ${{ inputs.github-token }}
