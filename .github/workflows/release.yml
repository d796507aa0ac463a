# A tag such as v0.1.0 makes a GitHub release with a wheel and a bare binary for each platform.
# Started by hand, it only builds them.
name: Release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  build:
    strategy:
      matrix:
        include:
          - { runner: ubuntu-24.04, target: x86_64-unknown-linux-gnu }
          - { runner: ubuntu-24.04-arm, target: aarch64-unknown-linux-gnu }
          - { runner: windows-2025, target: x86_64-pc-windows-msvc }
    runs-on: ${{ matrix.runner }}
    env:
      TARGET: ${{ matrix.target }}
      # So that the binary needs no Visual C++ runtime.
      CARGO_TARGET_X86_64_PC_WINDOWS_MSVC_RUSTFLAGS: -C target-feature=+crt-static
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false

      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"

      # Warm start needs glibc, so there is no musl build.
      - uses: PyO3/maturin-action@v1
        with:
          target: ${{ matrix.target }}
          manylinux: "2_28"
          args: --release --out wheels

      - name: Install the wheel, and run a suite with it
        run: |
          python -m pip install wheels/*.whl
          mkdir "$RUNNER_TEMP/suite"
          cd "$RUNNER_TEMP/suite"
          printf '[suite]\nname = "release"\nsuffixes = [".txt"]\n' >floodlit.toml
          printf 'RUN: floodlit --version | floodlit filecheck %%s\nCHECK: floodlit\n' >version.txt
          floodlit -v .

      - name: Compare the version with the tag
        if: github.ref_type == 'tag'
        run: test "$(floodlit --version)" = "floodlit ${GITHUB_REF_NAME#v}"

      - name: Pack
        run: |
          python -m zipfile --extract wheels/*.whl unpacked
          chmod +x unpacked/*.data/scripts/*
          mkdir release
          cp wheels/*.whl release
          tar -czf "release/floodlit-$TARGET.tar.gz" LICENSE -C unpacked/*.data/scripts .

      - uses: actions/upload-artifact@v6
        with:
          name: ${{ matrix.target }}
          path: release

  publish:
    if: github.event_name == 'push'
    needs: build
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v7
        with:
          merge-multiple: true

      - env:
          GH_TOKEN: ${{ github.token }}
        run: |
          sha256sum -- * >"$RUNNER_TEMP/SHA256SUMS"
          gh release create "$GITHUB_REF_NAME" --repo "$GITHUB_REPOSITORY" --verify-tag \
            --generate-notes ./* "$RUNNER_TEMP/SHA256SUMS"
