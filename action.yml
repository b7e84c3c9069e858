name: cnngrader
description: Grade a Keras or PyTorch notebook, with feedback in the job summary, annotations and an HTML report.
branding:
  icon: check-square
  color: blue

inputs:
  assignment:
    description: A shipped assignment's name. Leave it out in an action made by `cnngrader package`.
    required: false
  submission:
    description: The notebook, module or folder to grade, as a path in the repository.
    default: .
  mode:
    description: full, quick or submitted-model. The default is the package's, or else full.
    required: false
  time-limit:
    description: Seconds that the notebook may run for. The default is the assignment's.
    required: false
  artifact:
    description: The name under which the reports are uploaded.
    default: cnn-feedback

outputs:
  status:
    description: graded, incomplete or unreadable.
    value: ${{ steps.grade.outputs.status }}
  score:
    description: The points earned. Empty unless the grade is final.
    value: ${{ steps.grade.outputs.score }}
  max-score:
    description: The points on offer. Empty unless the grade is final.
    value: ${{ steps.grade.outputs.max-score }}
  feedback:
    description: The folder that holds report.html, feedback.md and result.json.
    value: ${{ steps.grade.outputs.feedback }}
  result:
    description: The result for GitHub Classroom's autograding-grading-reporter.
    value: ${{ steps.grade.outputs.result }}

# Every step works in the action's own folder, with Python isolated, so that nothing in the
# student's repository is imported or read as configuration. Inputs travel as variables.
runs:
  using: composite
  steps:
    - id: python
      uses: actions/setup-python@v7
      with:
        python-version: "3.14"

    - id: key
      name: Name the cache
      shell: bash
      working-directory: ${{ github.action_path }}
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
        ASSIGNMENT: ${{ inputs.assignment }}
      run: |
        if [ -d bundle ]; then sources=(bundle); else sources=(pyproject.toml cnngrader assignments); fi
        cuda=
        for sign in /dev/nvidiactl /proc/driver/nvidia /dev/dxg; do  # the last is WSL 2's
          if [ -e "$sign" ]; then cuda='tensorflow[and-cuda]'; fi
        done
        digest=$({
          printf '%s\n' "$PYTHON" "$RUNNER_TEMP" "${ImageOS:-}" "$ASSIGNMENT" "$cuda"
          find "${sources[@]}" -type f -print0 | sort -z | xargs -0 sha256sum
        } | sha256sum)
        printf '%s\n' "key=cnngrader-${digest:0:32}" "cuda=$cuda" >> "$GITHUB_OUTPUT"

    - id: cache
      uses: actions/cache/restore@v5
      with:
        path: ${{ runner.temp }}/cnngrader
        key: ${{ steps.key.outputs.key }}

    - name: Install cnngrader
      if: steps.cache.outputs.cache-hit != 'true'
      shell: bash
      working-directory: ${{ github.action_path }}
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
        CUDA: ${{ steps.key.outputs.cuda }}
        ASSIGNMENT: ${{ inputs.assignment }}
      run: |
        if [ -d bundle ]; then cd bundle; sources=(--requirement requirements.txt); else sources=(.); fi
        "$PYTHON" -I -m venv --without-pip "$RUNNER_TEMP/cnngrader/venv"
        "$PYTHON" -I -m pip --python "$RUNNER_TEMP/cnngrader/venv" \
          install --quiet "${sources[@]}" ${CUDA:+"$CUDA"}
        # A package names all that it needs. A shipped assignment may need an extra.
        if [ "${sources[0]}" = . ] && extra=$("$RUNNER_TEMP/cnngrader/venv/bin/python" -I \
          -m cnngrader.platforms extra --bundle=bundle --assignment="$ASSIGNMENT") && [ -n "$extra" ]; then
          "$PYTHON" -I -m pip --python "$RUNNER_TEMP/cnngrader/venv" install --quiet ".[$extra]"
        fi

    # A failure here only skips the cache: grading tries again, and reports it properly.
    - id: fetch
      name: Fetch the data
      shell: bash
      working-directory: ${{ github.action_path }}
      env:
        ASSIGNMENT: ${{ inputs.assignment }}
      run: |
        export CNNGRADER_HOME="${CNNGRADER_HOME:-$RUNNER_TEMP/cnngrader/home}"
        if "$RUNNER_TEMP/cnngrader/venv/bin/python" -I -m cnngrader.platforms fetch \
          --bundle="$PWD/bundle" --assignment="$ASSIGNMENT"; then
          echo "complete=true" >> "$GITHUB_OUTPUT"
        fi

    # Saved before any of the student's code runs, and whatever the score.
    - if: steps.cache.outputs.cache-hit != 'true' && steps.fetch.outputs.complete == 'true'
      uses: actions/cache/save@v5
      with:
        path: ${{ runner.temp }}/cnngrader
        key: ${{ steps.key.outputs.key }}

    - id: grade
      name: Grade
      shell: bash
      working-directory: ${{ github.action_path }}
      env:
        ASSIGNMENT: ${{ inputs.assignment }}
        SUBMISSION: ${{ inputs.submission }}
        MODE: ${{ inputs.mode }}
        TIME_LIMIT: ${{ inputs.time-limit }}
      run: |
        export CNNGRADER_HOME="${CNNGRADER_HOME:-$RUNNER_TEMP/cnngrader/home}"
        out=$(mktemp -d "$RUNNER_TEMP/cnn-feedback.XXXXXX")
        "$RUNNER_TEMP/cnngrader/venv/bin/python" -I -m cnngrader.platforms github \
          --bundle="$PWD/bundle" --root="$GITHUB_WORKSPACE" --out="$out" --assignment="$ASSIGNMENT" \
          --submission="$SUBMISSION" --mode="$MODE" --time-limit="$TIME_LIMIT"

    - if: ${{ !cancelled() && steps.grade.outputs.feedback != '' }}
      uses: actions/upload-artifact@v6
      with:
        name: ${{ inputs.artifact }}
        path: ${{ steps.grade.outputs.feedback }}
        overwrite: true
