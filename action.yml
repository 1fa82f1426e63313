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
        key=$(bash "$GITHUB_ACTION_PATH/scripts/tools/action-key.sh")
        echo "key=$key" >> "$GITHUB_OUTPUT"
    - id: cache
      uses: actions/cache/restore@v4
      with:
        path: ${{ runner.temp }}/oneplan
        key: ${{ steps.source.outputs.key }}
    - if: steps.cache.outputs.cache-hit != 'true'
      shell: bash
      # In the caller's checkout, cargo would obey the caller's rust-toolchain.toml.
      working-directory: ${{ runner.temp }}
      run: cargo install --locked --path "$GITHUB_ACTION_PATH" --root "$RUNNER_TEMP/oneplan"
    # Saved now, since a job that fails its check never comes to the usual saving.
    - if: steps.cache.outputs.cache-hit != 'true'
      uses: actions/cache/save@v4
      with:
        path: ${{ runner.temp }}/oneplan
        key: ${{ steps.source.outputs.key }}
    - shell: bash
      # The inputs travel as variables, so that none is ever read as a command.
      env:
        MODELS: ${{ inputs.models }}
        OPTIONS: ${{ inputs.options }}
        PLANS: ${{ inputs.plans }}
      run: |
        echo "$RUNNER_TEMP/oneplan/bin" >> "$GITHUB_PATH"
        ONEPLAN="$RUNNER_TEMP/oneplan/bin/oneplan" bash "$GITHUB_ACTION_PATH/scripts/tools/action.sh"
