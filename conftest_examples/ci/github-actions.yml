# Copy to .github/workflows/triton-sim.yml, and set the repository variable TRITON_SIM_SOURCE to
# where pytest-triton-sim is: git+https://HOST/PATH.git@TAG, or file:///PATH for a folder or a wheel.
name: triton-sim

on:
  pull_request:
    types: [opened, synchronize, reopened, labeled, unlabeled]
  push:
    branches: [main]

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

env:
  TRITON_SIM_SOURCE: ${{ vars.TRITON_SIM_SOURCE }}
  SOC: Ascend910B1 # For the estimates. The msprof job takes its runner's own chip.
  FAIL_UNDER: 90
  # For the estimates. After the first run, the cache spares every launch that has not changed.
  # If a run without it does not fit the timeout, say large.
  SHAPES: all
  # Against the baseline. Add uncompared or vanished, with commas, to refuse those too.
  FAIL_ON: new-unmeasured
  # A pull request that changes an operator and its test's shapes at once cannot be compared.
  # This label accepts that, for that pull request alone.
  ALLOW_UNCOMPARED: ${{ contains(github.event.pull_request.labels.*.name, 'allow-uncompared') }}

defaults:
  run:
    shell: bash

jobs:
  # Estimates, compile errors and UB overflows, without CANN.
  offline:
    runs-on: ubuntu-24.04
    timeout-minutes: 120
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11" # Or yours: `triton-sim setup` finds the runner's own 3.11.
      - name: Install
        # Add your own project and what its tests import.
        run: |
          pip install "pytest-triton-sim @ ${TRITON_SIM_SOURCE:?}" pytest-xdist torch triton
          triton-sim setup
      - name: Restore the profile cache
        uses: actions/cache/restore@v4
        with:
          path: .triton-sim/cache
          key: triton-sim-cache-offline-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: triton-sim-cache-offline-
      - name: Restore the baseline
        # The main branch is not held to it, so a slowdown that was accepted becomes the baseline.
        if: github.event_name == 'pull_request'
        uses: actions/cache/restore@v4
        with:
          path: baseline.json
          key: triton-sim-baseline-offline-${{ env.SOC }}-${{ github.event.pull_request.base.sha }}
          restore-keys: triton-sim-baseline-offline-${{ env.SOC }}-
      - name: Gate
        run: |
          baseline=()
          if [ -f baseline.json ]; then
            baseline=(--triton-sim-baseline=baseline.json --triton-sim-fail-on="$FAIL_ON")
          fi
          if [ "$ALLOW_UNCOMPARED" = true ]; then
            baseline+=(--triton-sim-allow=uncompared)
          fi
          pytest --triton-sim -n auto --triton-sim-backend=offline --triton-sim-soc="$SOC" \
            --triton-sim-shapes="$SHAPES" --triton-sim-fail-under="$FAIL_UNDER" "${baseline[@]}" \
            --triton-sim-report=json:triton-sim-reports/report.json \
            --triton-sim-report=markdown:triton-sim-reports/report.md \
            --triton-sim-report=html:triton-sim-reports/report.html \
            --junitxml=triton-sim-reports/junit.xml
      - name: Summarize
        if: ${{ !cancelled() && hashFiles('triton-sim-reports/report.json') != '' }}
        run: |
          cat triton-sim-reports/report.md >> "$GITHUB_STEP_SUMMARY"
          if [ -f baseline.json ]; then
            triton-sim compare baseline.json triton-sim-reports/report.json
          else
            echo "No baseline, so no regression was looked for." >> "$GITHUB_STEP_SUMMARY"
          fi
          cp triton-sim-reports/report.json baseline.json
      - name: Save the baseline
        if: github.event_name == 'push'
        uses: actions/cache/save@v4
        with:
          path: baseline.json
          key: triton-sim-baseline-offline-${{ env.SOC }}-${{ github.sha }}
      - name: Save the profile cache
        # Also when the gate fails: the next push pays only for what it changes.
        if: ${{ !cancelled() }}
        uses: actions/cache/save@v4
        with:
          path: .triton-sim/cache
          key: triton-sim-cache-offline-${{ github.run_id }}-${{ github.run_attempt }}
      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: triton-sim-offline
          path: triton-sim-reports

  # Measurements, on a runner that has CANN, triton-ascend, torch and torch_npu.
  msprof:
    needs: offline # A kernel that does not compile should not wait for the scarce runner.
    # A fork's code must not run on your machine.
    if: github.event_name == 'push' || github.event.pull_request.head.repo.full_name == github.repository
    runs-on: [self-hosted, linux, "${{ vars.ASCEND_RUNNER_LABEL || 'ascend' }}"]
    timeout-minutes: 240
    env:
      CANN_ENV: ${{ vars.CANN_ENV || '/usr/local/Ascend/ascend-toolkit/set_env.sh' }}
    steps:
      - uses: actions/checkout@v5
      - name: Install
        # Without the offline extra, which would replace the runner's own triton-ascend.
        run: |
          python3 -m venv --system-site-packages "$RUNNER_TEMP/venv"
          # A new pandas would lift numpy past what Huawei's packages work with.
          numpy=$(python3 -c 'import numpy; print(numpy.__version__)')
          "$RUNNER_TEMP/venv/bin/pip" install "pytest-triton-sim @ ${TRITON_SIM_SOURCE:?}" "numpy==$numpy"
          echo "$RUNNER_TEMP/venv/bin" >> "$GITHUB_PATH"
      - name: Check the runner
        run: |
          # shellcheck source=/dev/null
          source "$CANN_ENV"
          triton-sim doctor --backend=msprof
      - name: Restore the profile cache
        uses: actions/cache/restore@v4
        with:
          path: .triton-sim/cache
          key: triton-sim-cache-msprof-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: triton-sim-cache-msprof-
      - name: Restore the baseline
        if: github.event_name == 'pull_request'
        uses: actions/cache/restore@v4
        with:
          path: baseline.json
          key: triton-sim-baseline-msprof-${{ github.event.pull_request.base.sha }}
          restore-keys: triton-sim-baseline-msprof-
      - name: Gate
        run: |
          # shellcheck source=/dev/null
          source "$CANN_ENV"
          baseline=()
          if [ -f baseline.json ]; then
            baseline=(--triton-sim-baseline=baseline.json --triton-sim-fail-on="$FAIL_ON")
          fi
          if [ "$ALLOW_UNCOMPARED" = true ]; then
            baseline+=(--triton-sim-allow=uncompared)
          fi
          python -m pytest --triton-sim --triton-sim-backend=msprof \
            --triton-sim-fail-under="$FAIL_UNDER" "${baseline[@]}" \
            --triton-sim-report=json:triton-sim-reports/report.json \
            --triton-sim-report=markdown:triton-sim-reports/report.md \
            --triton-sim-report=html:triton-sim-reports/report.html \
            --junitxml=triton-sim-reports/junit.xml
      - name: Summarize
        if: ${{ !cancelled() && hashFiles('triton-sim-reports/report.json') != '' }}
        run: |
          cat triton-sim-reports/report.md >> "$GITHUB_STEP_SUMMARY"
          if [ -f baseline.json ]; then
            triton-sim compare baseline.json triton-sim-reports/report.json
          else
            echo "No baseline, so no regression was looked for." >> "$GITHUB_STEP_SUMMARY"
          fi
          cp triton-sim-reports/report.json baseline.json
      - name: Save the baseline
        if: github.event_name == 'push'
        uses: actions/cache/save@v4
        with:
          path: baseline.json
          key: triton-sim-baseline-msprof-${{ github.sha }}
      - name: Save the profile cache
        if: ${{ !cancelled() }}
        uses: actions/cache/save@v4
        with:
          path: .triton-sim/cache
          key: triton-sim-cache-msprof-${{ github.run_id }}-${{ github.run_attempt }}
      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: triton-sim-msprof
          # With the captures and logs, for MindStudio Insight.
          path: |
            triton-sim-reports
            .triton-sim
            !.triton-sim/cache
          include-hidden-files: true
          retention-days: 7
