# Runs a pull request's code, so it has a read-only token and no secrets. comment.yml posts for it.
name: Linux tests

on:
  pull_request:

permissions:
  contents: read

concurrency:
  group: linux-${{ github.event.pull_request.number }}
  cancel-in-progress: true

jobs:
  test:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0 # The change summary needs the base branch.
          persist-credentials: false

      - name: Install floodlit
        env:
          SOURCE: ${{ vars.FLOODLIT_GIT_URL }}
          REVISION: ${{ vars.FLOODLIT_REVISION }}
        run: cargo install --locked --git "$SOURCE" --rev "$REVISION" floodlit

      - name: Build
        run: cmake -S . -B build && cmake --build build # Your project's build.

      - name: Test
        run: |
          mkdir -p results
          floodlit -sv build/test --title "Linux Test Results" --xunit-xml-output results/junit.xml --html results/report.html

      - name: Sum up the change
        if: ${{ !cancelled() }}
        env:
          BASE: ${{ github.event.pull_request.base.sha }}
        run: mkdir -p results && floodlit summary build/test --base "$BASE" --markdown results/summary.md

      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: results
          path: results
