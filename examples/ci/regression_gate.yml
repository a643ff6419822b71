# A GitHub Actions workflow that fails a pull request which slows cnnbench down. Copy it to
# .github/workflows/. To gate a driver, a library or a setting, change the two commands.
name: Speed

on: pull_request

permissions:
  contents: read

jobs:
  gate:
    # A shared runner is noisy, and needs more --trials than a machine of your own.
    runs-on: ubuntu-latest
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
        with:
          ref: ${{ github.event.pull_request.base.sha }}
          path: baseline
          persist-credentials: false
      - uses: actions/checkout@v4
        with:
          path: candidate
          persist-credentials: false
      - name: Build both
        run: |
          baseline/cnnbench --version
          candidate/cnnbench --version
      - name: Compare them
        env:
          CNNBENCH: baseline/cnnbench
        run: >-
          baseline/examples/ci/regression_gate baseline/cnnbench candidate/cnnbench
          --device=cpu --model=resnet50 --batch_size=8 --num_warmup_batches=2 --num_batches=10
          --trials=20 --tolerance=5
      - name: Show the verdict
        if: ${{ !cancelled() && hashFiles('gate-results/summary.md') != '' }}
        run: cat gate-results/summary.md >>"$GITHUB_STEP_SUMMARY"
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: gate-results
          path: gate-results
