# Records each merge, and fails when a benchmark has drifted slower.
# The job that runs the benchmarks can only read, and the job that can write runs none.
name: opbench-baseline

# No concurrency group: it would cancel waiting runs, and runs that race lose nothing.
on:
  push:
    branches: ["main"]

permissions: {}

jobs:
  measure:
    name: measure
    runs-on: ubuntu-latest
    timeout-minutes: 90
    permissions:
      contents: read
    outputs:
      artifact: ${{ steps.upload.outputs.artifact-id }}
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          fetch-depth: 0 # The anchor, and the data branch.
          persist-credentials: false
      - uses: actions/setup-python@5fda3b95a4ea91299a34e894583c3862153e4b97 # v7.0.0
        with:
          python-version: "3.15"
      - name: Install the project's dependencies
        run: pip install --extra-index-url https://download.pytorch.org/whl/cpu -e ".[dev]"
      - id: bot
        uses: ./ # zizmor: ignore[self-repository] act and actionlint know no other spelling.
        with:
          mode: install
      - name: Record this commit, and check for drift
        shell: bash
        env:
          BOT: ${{ steps.bot.outputs.bot }}
        run: |
          "$BOT" baseline refresh --python python --suite bench_suite --suite .github/bench \
            --markdown "$GITHUB_STEP_SUMMARY"
      - id: upload
        if: ${{ !cancelled() }} # A commit that drifted is recorded too.
        uses: actions/upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f # v7.0.0
        with:
          name: opbench-baseline
          path: baselines/*-${{ github.sha }}.json
          if-no-files-found: ignore
          overwrite: true

  store:
    name: store
    needs: measure
    if: ${{ !cancelled() && needs.measure.outputs.artifact }}
    runs-on: ubuntu-latest
    timeout-minutes: 15
    permissions:
      contents: write # baselines/
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: true # For the push.
      - id: bot
        uses: ./ # zizmor: ignore[self-repository] act and actionlint know no other spelling.
        with:
          mode: install
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          name: opbench-baseline
          path: ${{ runner.temp }}/baseline
      - name: Push to baselines/ on this branch
        env:
          BOT: ${{ steps.bot.outputs.bot }}
        # If this branch becomes protected, leave out --branch to use a data branch.
        run: |
          mkdir -p baselines
          cp "$RUNNER_TEMP"/baseline/*-"$GITHUB_SHA".json baselines/
          "$BOT" baseline push --branch "$GITHUB_REF_NAME"
