name: floodlit
description: Runs lit suites with a cache, compares failures with the base branch's, and uploads the reports.

inputs:
  arguments:
    description: The words for `floodlit run`, such as `build/test -sv`, quoted as in bash. With none, it only installs floodlit.
    default: ""
  name:
    description: Tells this job's cache, baseline, artifact and comment from those of other jobs.
    default: ${{ runner.os }}
  fail-on:
    description: "`any`, or `new` to let a pull request pass if its failures are known or flaky."
    default: any
  token:
    description: A token that may comment on the pull request. With none, nothing is posted.
    default: ""

runs:
  using: composite
  steps:
    - id: plan
      shell: bash
      run: bash "$GITHUB_ACTION_PATH/scripts/action" plan

    - id: binary
      uses: actions/cache/restore@v5
      with:
        path: ${{ runner.temp }}/floodlit/bin
        key: floodlit-binary-${{ runner.os }}-${{ runner.arch }}-${{ steps.plan.outputs.build }}
    - shell: bash
      run: bash "$GITHUB_ACTION_PATH/scripts/action" install
    - if: steps.binary.outputs.cache-hit != 'true'
      uses: actions/cache/save@v5
      with:
        path: ${{ runner.temp }}/floodlit/bin
        key: ${{ steps.binary.outputs.cache-primary-key }}

    - id: cache
      if: inputs.arguments != ''
      uses: actions/cache/restore@v5
      with:
        path: ${{ runner.temp }}/floodlit/cache
        key: floodlit-cache-${{ inputs.name }}--${{ github.run_id }}-${{ github.run_attempt }}
        restore-keys: floodlit-cache-${{ inputs.name }}--
    - if: inputs.arguments != '' && steps.plan.outputs.base != ''
      uses: actions/cache/restore@v5
      with:
        path: ${{ runner.temp }}/floodlit/baseline
        key: floodlit-baseline-${{ inputs.name }}-${{ steps.plan.outputs.base }}

    - if: inputs.arguments != ''
      shell: bash
      env:
        ARGUMENTS: ${{ inputs.arguments }}
        NAME: ${{ inputs.name }}
        FAIL_ON: ${{ inputs.fail-on }}
      run: bash "$GITHUB_ACTION_PATH/scripts/action" run

    # actions/cache itself saves nothing after a failure, which is when the next run needs it most.
    - if: ${{ !cancelled() && steps.cache.outcome == 'success' }}
      uses: actions/cache/save@v5
      with:
        path: ${{ runner.temp }}/floodlit/cache
        key: ${{ steps.cache.outputs.cache-primary-key }}
    - if: ${{ !cancelled() && steps.cache.outcome == 'success' && github.event_name == 'push' }}
      uses: actions/cache/save@v5
      with:
        path: ${{ runner.temp }}/floodlit/baseline
        key: floodlit-baseline-${{ inputs.name }}-${{ github.sha }}
    - if: ${{ !cancelled() && steps.cache.outcome == 'success' }}
      uses: actions/upload-artifact@v6
      with:
        name: floodlit-${{ inputs.name }}
        path: ${{ runner.temp }}/floodlit/results
        overwrite: true

    # This is a step of its own, so that no test has the token.
    - if: ${{ !cancelled() && inputs.arguments != '' && inputs.token != '' }}
      shell: bash
      env:
        NAME: ${{ inputs.name }}
        GITHUB_TOKEN: ${{ inputs.token }}
        IS_FORK: ${{ github.event.pull_request.head.repo.full_name != github.repository }}
      run: bash "$GITHUB_ACTION_PATH/scripts/action" comment
