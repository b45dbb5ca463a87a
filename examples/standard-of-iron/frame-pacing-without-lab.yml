# With no lab: the game's own lane, on a runner that has `pacegate` in place of the three scripts.
name: Frame pacing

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

jobs:
  measure:
    runs-on: [self-hosted, linux, x64, soi-performance]
    timeout-minutes: 90
    env:
      PRESET: ${{ inputs.preset }}
      REPEATS: ${{ inputs.repeats }}
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - name: Check the host
        run: pacegate soi host --output artifacts/pacing-ci/reference-host.json
      - name: Build, and test the game's gate
        id: build
        run: |
          cmake -S . -B build-pacing-ci -G Ninja -DCMAKE_BUILD_TYPE=Release -DSOI_KEEP_SYMBOLS=ON
          cmake --build build-pacing-ci --parallel 4 --target standard_of_iron render_tests
          QT_QPA_PLATFORM=offscreen build-pacing-ci/bin/render_tests --gtest_filter='*Pacing*:FrameProfile*'
      - name: Measure the campaign
        run: >-
          pacegate soi run --binary build-pacing-ci/bin/standard_of_iron --preset "$PRESET" --repeats "$REPEATS"
          --seconds 60 --camera-cycle --wait-for-quiet 120 --output artifacts/pacing-ci/campaign
      - name: Measure the actions, even if the campaign failed
        if: ${{ !cancelled() && steps.build.outcome == 'success' }}
        run: >-
          pacegate soi run --binary build-pacing-ci/bin/standard_of_iron --preset "$PRESET" --repeats "$REPEATS"
          --seconds 60 --mission-file assets/benchmarks/first_contact.mission.json
          --action-fixture assets/benchmarks/battle_coverage.action.json --wait-for-quiet 120 --output artifacts/pacing-ci/actions
      - uses: actions/upload-artifact@v4
        if: ${{ always() }}
        with:
          name: frame-pacing-${{ inputs.preset }}-${{ github.run_attempt }}
          path: artifacts/pacing-ci
