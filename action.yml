name: oneplan
description: Checks that ONNX models compile to WebGPU plans, and that the committed plans are current
inputs:
  models:
    description: The ONNX files, one path or glob pattern a line
    required: true
  options:
    description: Options for compiling, such as --dim length=128
    default: ""
  plans:
    description: Whether each model has a committed plan beside it that must be current
    default: "true"
runs:
  using: composite
  steps:
    - id: source
      shell: bash
      run: |
        cd "$GITHUB_ACTION_PATH"
        find Cargo.lock src css plan runtime patterns -type f | sort | git hash-object --stdin-paths |
          git hash-object --stdin | sed 's/^/hash=/' >> "$GITHUB_OUTPUT"
    - id: cache
      uses: actions/cache@v4
      with:
        path: ${{ runner.temp }}/oneplan
        key: oneplan-${{ runner.os }}-${{ runner.arch }}-${{ steps.source.outputs.hash }}
    - if: steps.cache.outputs.cache-hit != 'true'
      shell: bash
      run: cargo install --locked --path "$GITHUB_ACTION_PATH" --root "$RUNNER_TEMP/oneplan"
    - shell: bash
      # The inputs travel as variables, so that none is ever read as a command.
      env:
        MODELS: ${{ inputs.models }}
        OPTIONS: ${{ inputs.options }}
        PLANS: ${{ inputs.plans }}
      run: |
        echo "$RUNNER_TEMP/oneplan/bin" >> "$GITHUB_PATH"
        ONEPLAN="$RUNNER_TEMP/oneplan/bin/oneplan" bash "$GITHUB_ACTION_PATH/scripts/action.sh"
