name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  package:
    strategy:
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm]
    runs-on: ${{ matrix.runner }}
    # The oldest system that the package is for, since it links that system's C library.
    container: rust:1.95-bookworm
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - run: scripts/package
      - name: Check that the tag names this version
        run: test "pacegate ${GITHUB_REF_NAME#v}" = "$(target/release/pacegate --version)"
      - run: scripts/try-package target/debian/*.deb
      - uses: actions/upload-artifact@v4
        with:
          name: package-${{ matrix.runner }}
          path: target/debian/*.deb

  publish:
    needs: package
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          merge-multiple: true
      - run: sha256sum -- *.deb > SHA256SUMS
      - run: gh release create "$GITHUB_REF_NAME" --repo "$GITHUB_REPOSITORY" --verify-tag --generate-notes ./*.deb SHA256SUMS
        env:
          GH_TOKEN: ${{ github.token }}
