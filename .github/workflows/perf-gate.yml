name: perf-gate

on: pull_request

permissions:
  contents: read

concurrency:
  group: perf-gate-${{ github.ref }}
  cancel-in-progress: true

jobs:
  perf-gate:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      # A pull request is checked out merged, so the first parent is the branch without it.
      - uses: actions/checkout@v7
        with:
          fetch-depth: 2
          persist-credentials: false
      - run: rustup update stable --no-self-update
      - name: Compare with the base
        run: |
          # Outside the checkout, the base cannot inherit the pull request's cargo settings.
          export CARGO_TARGET_DIR="$RUNNER_TEMP/target"
          gate() { scripts/perf-gate HEAD^1 --out "$RUNNER_TEMP/report"; }
          # A shared runner's noise often passes, so "too noisy" earns one more try.
          gate || { status=$?; [ "$status" -eq 3 ] || exit "$status"; gate; }
      - name: Show the summary
        if: ${{ !cancelled() }}
        run: |
          summary="$RUNNER_TEMP/report/summary.md"
          if [ -f "$summary" ]; then cat "$summary" >> "$GITHUB_STEP_SUMMARY"; fi
      - uses: actions/upload-artifact@v7
        if: ${{ !cancelled() }}
        with:
          name: perf-gate
          path: ${{ runner.temp }}/report
