# Builds with MSVC, and runs on Windows itself the checks that scripts/windows runs under Wine.
name: Windows

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  cache:
    runs-on: windows-2025
    timeout-minutes: 60
    env:
      FLOODLIT_PYTHON: P:\python.exe
      LIT_USE_INTERNAL_SHELL: "1"
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false

      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"

      - name: Lint and build
        run: |
          cargo clippy --workspace --features floodlit-observer/hooks --locked -- -D warnings
          cargo build --release --locked

      - name: Install lit and iree-opt
        run: |
          python -m pip install lit==23.1.8 psutil
          python -m pip install --no-deps --target target/iree iree-base-compiler==3.11.0

      # The checks keep their files on S:, which must be a real disk, and find Python on P:.
      - name: Make the drives
        shell: pwsh
        run: |
          @(
            "create vdisk file=$env:RUNNER_TEMP\checks.vhdx maximum=4096 type=expandable"
            "attach vdisk"
            "create partition primary"
            "format fs=ntfs quick"
            "assign letter=S"
          ) | Set-Content -Encoding ascii disk.txt
          diskpart /s disk.txt
          subst P: (Split-Path (Get-Command python).Source)

      - name: Check
        run: >
          python -B tests/windows/check.py --work target/checks --python P:/
          --windows target/release/floodlit.exe --iree target/iree/iree/compiler/_mlir_libs
          edits random-edits real-tool

      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v6
        with:
          name: windows-logs
          path: target/checks/logs
