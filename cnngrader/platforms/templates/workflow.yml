{# GitHub Classroom reads only a workflow and a job with these names. #}
name: << "Autograding Tests" if reporter else "cnngrader" >>

on:
  push:
  workflow_dispatch:

permissions:
  contents: read
{% if reporter %}
  actions: read
  checks: write
{% endif %}

concurrency:
  group: cnngrader-${{ github.ref }}
  cancel-in-progress: true

jobs:
  << "run-autograding-tests" if reporter else "feedback" >>:
{% if quick and not reporter %}
    name: Quick feedback, not a grade
{% endif %}
    runs-on: << labels | tojson >>
    timeout-minutes: << minutes >>
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - id: cnngrader
        uses: << action >>
{% if reporter %}
      - if: ${{ !cancelled() && steps.cnngrader.outputs.result != '' }}
        uses: classroom-resources/autograding-grading-reporter@v1
        env:
          CNNGRADER_RESULTS: ${{ steps.cnngrader.outputs.result }}
        with:
          runners: cnngrader
{% endif %}
