# Copy to .gitlab-ci.yml, and set the CI/CD variable TRITON_SIM_SOURCE to where pytest-triton-sim
# is: git+https://HOST/PATH.git@TAG, or file:///PATH for a folder or a wheel.
workflow:
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
    - if: $CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH

variables:
  FAIL_UNDER: "90"
  # Against the baseline. Add uncompared or vanished, with commas, to refuse those too.
  FAIL_ON: new-unmeasured

.triton-sim:
  interruptible: true
  cache:
    key: triton-sim-$BACKEND
    paths: [.triton-sim/cache]
    when: always # Also when the gate fails: the next push pays only for what it changes.
  script:
    # The baseline is this job's report in the last pipeline that passed on the target branch.
    # That branch is not held to one, so a slowdown that was accepted becomes the baseline.
    - |
      baseline=()
      if [ -n "$CI_MERGE_REQUEST_TARGET_BRANCH_NAME" ]; then
        jobs="$CI_API_V4_URL/projects/$CI_MERGE_REQUEST_PROJECT_ID/jobs/artifacts"
        branch="${CI_MERGE_REQUEST_TARGET_BRANCH_NAME//\//%2F}"
        answer=$(curl --silent --show-error --location --output baseline.json \
          --write-out '%{http_code}' \
          "$jobs/$branch/raw/triton-sim-reports/report.json?job=$CI_JOB_NAME&job_token=$CI_JOB_TOKEN")
        case "$answer" in
          200) baseline=(--triton-sim-baseline=baseline.json --triton-sim-fail-on="$FAIL_ON") ;;
          404) rm -f baseline.json; echo "No baseline, so no regression is looked for." ;;
          *) echo "Cannot fetch the baseline: HTTP $answer"; exit 1 ;;
        esac
      fi
    # A merge request that changes an operator and its test's shapes at once cannot be compared.
    # This label accepts that, for that merge request alone. Run a new pipeline after adding it.
    - |
      if [[ ",$CI_MERGE_REQUEST_LABELS," == *,allow-uncompared,* ]]; then
        baseline+=(--triton-sim-allow=uncompared)
      fi
    - |
      status=0
      python -m pytest --triton-sim --triton-sim-backend="$BACKEND" --triton-sim-soc="$SOC" \
        --triton-sim-shapes="$SHAPES" --triton-sim-fail-under="$FAIL_UNDER" "${baseline[@]}" \
        --triton-sim-report=json:triton-sim-reports/report.json \
        --triton-sim-report=markdown:triton-sim-reports/report.md \
        --triton-sim-report=html:triton-sim-reports/report.html \
        --junitxml=triton-sim-reports/junit.xml || status=$?
      if [ -f baseline.json ] && [ -f triton-sim-reports/report.json ]; then
        triton-sim compare baseline.json triton-sim-reports/report.json
      fi
      exit "$status"
  artifacts:
    when: always
    paths: [triton-sim-reports]
    reports:
      junit: triton-sim-reports/junit.xml

# Estimates, compile errors and UB overflows, without CANN.
triton-sim-offline:
  extends: .triton-sim
  image: python:3.11 # Any image that has a Python 3.10 or 3.11, for `triton-sim setup`.
  timeout: 2h
  variables:
    BACKEND: offline
    SOC: Ascend910B1
    # After the first run, the cache spares every launch that has not changed. If a run without it
    # does not fit the timeout, say large.
    SHAPES: all
  before_script:
    # Add your own project and what its tests import.
    - pip install "pytest-triton-sim @ ${TRITON_SIM_SOURCE:?}" torch triton
    - triton-sim setup

# Measurements, on a runner that has CANN, triton-ascend, torch and torch_npu.
triton-sim-msprof:
  extends: .triton-sim
  tags: [ascend]
  timeout: 4h
  needs: # A kernel that does not compile should not wait for the scarce runner.
    - job: triton-sim-offline
      artifacts: false
  variables:
    BACKEND: msprof
    SOC: "" # The runner's own chip.
    SHAPES: small # Each simulation takes minutes.
    CANN_ENV: /usr/local/Ascend/ascend-toolkit/set_env.sh
  before_script:
    - source "$CANN_ENV"
    # Without the offline extra, which would replace the runner's own triton-ascend.
    - python3 -m venv --clear --system-site-packages .venv
    - source .venv/bin/activate
    # A new pandas would lift numpy past what Huawei's packages work with.
    - numpy=$(python -c 'import numpy; print(numpy.__version__)')
    - pip install "pytest-triton-sim @ ${TRITON_SIM_SOURCE:?}" "numpy==$numpy"
    - triton-sim doctor --backend=msprof
  artifacts:
    # With the captures and logs, for MindStudio Insight.
    paths: [triton-sim-reports, .triton-sim]
    exclude: [.triton-sim/cache/**/*]
    expire_in: 1 week
