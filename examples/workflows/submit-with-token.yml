# For a lab without a GitHub App. The secret comes from `pacegate token create ci --role submitter`.
name: Frame pacing

on:
  push:
    branches: [main]

permissions:
  contents: read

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
          token: ${{ secrets.PACEGATE_TOKEN }}
          project: game
