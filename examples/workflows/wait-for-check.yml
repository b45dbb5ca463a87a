# The dispatch itself starts the measurement. This waits for its check runs, and needs no route to the lab.
name: Frame pacing
# The lab reads this title to tell which dispatch started which run.
run-name: >-
  Frame pacing: sha=${{ inputs.sha }}; target=${{ inputs.target }}; scenario=${{ inputs.scenario }};
  preset=${{ inputs.preset }}; repeats=${{ inputs.repeats }};

on:
  workflow_dispatch:
    inputs:
      sha:
        description: An earlier commit of this branch; blank for its tip
      target:
        description: Targets, with commas; blank for all
      scenario:
        description: Scenarios, with commas; blank for all
      preset:
        description: Presets, with commas; blank for all
      repeats:
        description: Blank for the project's number

permissions:
  contents: read
  checks: read

jobs:
  verdict:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
        with:
          sparse-checkout: .github/actions/pacegate
          persist-credentials: false
      - uses: ./.github/actions/pacegate
        with:
          sha: ${{ inputs.sha }}
