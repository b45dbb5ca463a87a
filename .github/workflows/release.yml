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

  windows-client:
    runs-on: ubuntu-24.04
    container: rust:1.95-bookworm
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - run: scripts/install-dependencies windows
      - run: rustup target add x86_64-pc-windows-gnu
      - run: cargo build --release --locked --package pacegate --target x86_64-pc-windows-gnu
      - run: cp target/x86_64-pc-windows-gnu/release/pacegate.exe pacegate-x86_64-windows.exe
      - run: scripts/try-windows --binary pacegate-x86_64-windows.exe
      - uses: actions/upload-artifact@v4
        with:
          name: client-windows
          path: pacegate-x86_64-windows.exe

  macos-client:
    strategy:
      matrix:
        architecture: [aarch64, x86_64]
    runs-on: macos-14
    timeout-minutes: 60
    env:
      TARGET: ${{ matrix.architecture }}-apple-darwin
      ARCHIVE: pacegate-${{ matrix.architecture }}-macos.tar.gz
      RUSTUP_TOOLCHAIN: "1.95"
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal --target "$TARGET"
      - run: cargo build --release --locked --package pacegate --target "$TARGET"
      - name: Check that it runs
        if: matrix.architecture == 'aarch64'
        run: test "pacegate ${GITHUB_REF_NAME#v}" = "$("target/$TARGET/release/pacegate" --version)"
      - run: tar -czf "$ARCHIVE" -C "target/$TARGET/release" pacegate
      - uses: actions/upload-artifact@v4
        with:
          name: client-macos-${{ matrix.architecture }}
          path: ${{ env.ARCHIVE }}

  publish:
    needs: [package, windows-client, macos-client]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          merge-multiple: true
      - run: sha256sum -- pacegate* > SHA256SUMS
      - run: gh release create "$GITHUB_REF_NAME" --repo "$GITHUB_REPOSITORY" --verify-tag --generate-notes ./pacegate* SHA256SUMS
        env:
          GH_TOKEN: ${{ github.token }}
