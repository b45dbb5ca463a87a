# With a lab: it checks the host, builds and measures, as pacegate.toml says. `pacegate init` copies the action.
name: Frame pacing
# The lab reads this title to tell which dispatch started which run.
run-name: "Frame pacing: preset=${{ inputs.preset }}; repeats=${{ inputs.repeats }};"

on:
  workflow_dispatch:
    inputs:
      preset:
        description: The graphics preset
        type: choice
        options: [low, medium, high, ultra]
        default: ultra
      repeats:
        description: Runs of each mission
        type: choice
        options: ["3", "5"]
        default: "3"

concurrency:
  group: soi-reference-performance-host
  cancel-in-progress: false

permissions:
  contents: read
  id-token: write

jobs:
  verdict:
    runs-on: ubuntu-latest
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
        with:
          sparse-checkout: .github/actions/pacegate
          persist-credentials: false
      - uses: ./.github/actions/pacegate
        with:
          url: https://pacegate.example.com
          preset: ${{ inputs.preset }}
          repeats: ${{ inputs.repeats }}
          # One preset of the four.
          allow: partial
          artifacts: artifacts/pacing-ci
          timeout-minutes: "85"
      - uses: actions/upload-artifact@v4
        if: ${{ always() }}
        with:
          name: frame-pacing-${{ inputs.preset }}-${{ github.run_attempt }}
          path: artifacts/pacing-ci
