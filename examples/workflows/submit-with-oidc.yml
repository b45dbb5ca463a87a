# For runners that can reach the lab. It needs no stored secret, and also works on pushes and schedules.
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
  id-token: write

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
          url: https://pacegate.example.com
          sha: ${{ inputs.sha }}
          target: ${{ inputs.target }}
          scenario: ${{ inputs.scenario }}
          preset: ${{ inputs.preset }}
          repeats: ${{ inputs.repeats }}
      # GitHub Enterprise Server has no upload-artifact@v4; use its own version there.
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: frame-pacing
          path: pacegate-artifacts
