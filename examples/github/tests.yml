# Runs a pull request's code, so it has a read-only token and no secrets. comment.yml posts for it.
name: Tests

on:
  pull_request:
  # The runs on main fill the cache, and are the pull requests' baselines.
  push:
    branches: [main]

permissions:
  contents: read

concurrency:
  group: tests-${{ github.event.pull_request.number || github.sha }}
  cancel-in-progress: true

jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        runner: [ubuntu-latest, windows-latest]
    runs-on: ${{ matrix.runner }}
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 2 # The change summary compares with the merge commit's first parent.
          persist-credentials: false

      - name: Build
        run: cmake -S . -B build && cmake --build build # Your project's build.

      # Write these two out, since a fork's pull request gets no repository variables.
      - uses: OWNER/floodlit@COMMIT
        with:
          arguments: -sv build/test ${{ github.event_name == 'pull_request' && '--affected' || '' }}
          fail-on: new

      - name: Sum up the change
        id: summary
        if: ${{ !cancelled() && github.event_name == 'pull_request' && runner.os == 'Linux' }}
        run: floodlit summary build/test --base HEAD^1 --markdown summary.md

      - uses: actions/upload-artifact@v6
        if: ${{ !cancelled() && steps.summary.outcome == 'success' }}
        with:
          name: floodlit-summary
          path: summary.md
          overwrite: true
