# Runs a pull request's code, so it has a read-only token and no secrets. comment.yml posts for it.
name: Windows tests

on:
  pull_request:

permissions:
  contents: read

concurrency:
  group: windows-${{ github.event.pull_request.number }}
  cancel-in-progress: true

jobs:
  test:
    runs-on: windows-latest
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false

      - name: Install floodlit
        env:
          SOURCE: ${{ vars.FLOODLIT_GIT_URL }}
          REVISION: ${{ vars.FLOODLIT_REVISION }}
        run: cargo install --locked --git $env:SOURCE --rev $env:REVISION floodlit

      - name: Build
        run: cmake -S . -B build && cmake --build build # Your project's build.

      - name: Test
        run: |
          New-Item -ItemType Directory -Force results | Out-Null
          floodlit -sv build/test --title "Windows Test Results" --xunit-xml-output results/junit.xml --html results/report.html

      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: results
          path: results
