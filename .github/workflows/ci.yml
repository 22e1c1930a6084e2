name: ci

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  checks:
    runs-on: ubuntu-latest
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - run: rustup update stable --no-self-update
      - run: .ci/run

  # The job above runs the same tests on x86-64 Linux.
  tests:
    strategy:
      fail-fast: false
      matrix:
        runner: [ubuntu-24.04-arm, macos-latest, windows-latest]
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: actions/setup-python@v7
        with:
          python-version: "3.12"
      - run: rustup update stable --no-self-update
      - run: cargo test --locked
      - name: Test the Python package
        run: |
          python -m pip install "./python[test]"
          python -m pip install --no-deps pyctcdecode
          pytest python/tests

  other-machines:
    runs-on: ubuntu-latest
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - run: rustup update stable --no-self-update
      - run: sudo apt-get update && sudo apt-get install --yes qemu-user
      - run: scripts/other-machines nehalem

  # These build more than `.ci/run` has time for.
  slow-checks:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - run: rustup update stable --no-self-update
      - run: scripts/sanitize-kernels
      - name: Try the gate on each version of criterion
        run: cargo test --locked -p cargo-perf-gate -- --ignored
