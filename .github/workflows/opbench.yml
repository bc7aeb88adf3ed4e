# Measures each pull request. This job runs the pull request's code, so it can only read;
# opbench-publish.yml posts the comment and the `opbench` status.
name: opbench

on:
  pull_request:
  merge_group:

permissions: {}

concurrency:
  group: opbench-${{ github.ref }}
  cancel-in-progress: true

jobs:
  measure:
    name: measure
    runs-on: ubuntu-latest
    timeout-minutes: 45
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          fetch-depth: 2
          persist-credentials: false
      - uses: actions/setup-python@5fda3b95a4ea91299a34e894583c3862153e4b97 # v7.0.0
        with:
          python-version: "3.15"
      - name: Install the project's dependencies
        run: pip install --extra-index-url https://download.pytorch.org/whl/cpu -e ".[dev]"
      - uses: ./ # zizmor: ignore[self-repository] act and actionlint know no other spelling.
        with:
          mode: compare
          suite: .github/bench
