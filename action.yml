name: opbench-bot
description: Tells a PyTorch project whether a pull request made it slower.
branding:
  icon: activity
  color: orange

inputs:
  mode:
    description: >-
      `compare` measures and keeps the report as an artifact. `publish` posts that artifact, from a workflow_run or
      issue_comment workflow. `both` measures and posts in one job. `select` only applies `label` and `paths`.
      `merge` makes one report of the shards' and keeps it as `compare` does.
      `build` only builds a compiled project, and saves the result for pull requests.
      `install` only installs the bot, for steps of your own.
    default: both
  name:
    description: Tells several checks apart, such as `cpu` and `gpu`. Each keeps its own comment and status.
    default: ""
  working-directory:
    description: The project's folder, if the repository holds several. Give each folder's check its own `name`.
    default: .
  python:
    description: The interpreter that has the project's torch and dependencies.
    default: python
  suite:
    description: The benchmarks' files or folders, one to a line. Overrides the setting.
    default: ""
  threshold:
    description: The smallest change that counts, such as `3%`. Overrides the setting.
    default: ""
  budget:
    description: The longest time to measure for, such as `10m`. Overrides the setting.
    default: ""
  arguments:
    description: Further flags for `bot compare`, such as `--device cuda`.
    default: ""
  shard:
    description: For `compare`, this job's part of the suite, such as `1/3`. A later job has to `merge` the parts.
    default: ""
  label:
    description: Measure only pull requests that have this label. The others pass as not measured.
    default: ""
  paths:
    description: >-
      Measure only changes to these paths, one to a line, in the syntax of a workflow's own `paths`.
      The others pass as not measured.
    default: ""
  workflow:
    description: For `publish`, the file of the workflow that measures.
    default: opbench.yml
  token:
    description: Fetches commits that a shallow clone lacks, and posts. The measuring step never gets it.
    default: ${{ github.token }}

outputs:
  bot:
    description: The path of the installed `bot` command.
    value: ${{ steps.install.outputs.bot }}
  verdict:
    description: "`passed`, `blocked`, `incomplete` or `skipped`."
    value: ${{ steps.publish.outputs.verdict || steps.conclude.outputs.verdict || steps.select.outputs.verdict }}
  report:
    description: The path of the JSON report, in the job that measured.
    value: ${{ steps.select.outputs.report }}
  artifact:
    description: The name of the artifact that `publish` looks for.
    value: ${{ steps.select.outputs.artifact }}
  folder:
    description: The folder that the artifact is made from.
    value: ${{ steps.select.outputs.folder }}

runs:
  using: composite
  steps:
    # uv brings a Python that runs on any Linux, in a container too. The job's PATH stays as it is.
    - id: uv
      uses: astral-sh/setup-uv@36300bab3f61b84e19f32b6bd26b7897f3c7e951 # v10.4.2
      env:
        UV_NO_MODIFY_PATH: "1"
      with:
        version: 0.13.12 # This version of setup-uv holds its checksum.
        working-directory: ${{ runner.temp }}
        ignore-empty-workdir: true
        enable-cache: false
        add-problem-matchers: false

    # The bot gets an environment of its own, and the project's stays as it is.
    # This job may hold a write token, so nothing is fetched that constraints.txt does not pin, not even to build.
    # uv runs outside the checkout, which may hold a pull request's code and uv settings.
    - id: install
      name: Install the bot
      shell: bash
      env:
        MODE: ${{ inputs.mode }}
        SHARD: ${{ inputs.shard }}
        UV: ${{ steps.uv.outputs.uv-path }}
        PYTHON: "3.15"
      run: |
        case "$MODE${SHARD:+ of a shard}" in
          both | compare | merge | publish | select | build | install | "compare of a shard" | "select of a shard") ;;
          *shard) echo "::error title=opbench::A shard needs mode: compare." && exit 2 ;;
          *) echo "::error title=opbench::mode must be both, compare, merge, publish, select, build or install." && exit 2 ;;
        esac
        home="$RUNNER_TEMP/opbench-bot"
        bot="$home/bin/bot"
        if [ "$RUNNER_OS" = Windows ]; then bot="$home/Scripts/bot.exe"; fi
        if [ ! -e "$bot" ]; then
          cd "$RUNNER_TEMP"
          "$UV" venv --quiet --no-project --python "$PYTHON" "$home"
          install=("$UV" pip install --quiet --python "$home" --no-deps)
          "${install[@]}" --only-binary :all: --requirements "$GITHUB_ACTION_PATH/constraints.txt"
          "${install[@]}" --no-build-isolation "$GITHUB_ACTION_PATH"
        fi
        echo "bot=$bot" >> "$GITHUB_OUTPUT"

    # In a container, the checkout belongs to another user. git before 2.38 can be told to allow that only in a file.
    - name: Let git read the checkout
      if: job.container.id
      shell: bash
      run: git config --global --add safe.directory '*'

    - id: select
      name: Choose the commits
      if: inputs.mode != 'publish' && inputs.mode != 'build' && inputs.mode != 'install'
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        BOT: ${{ steps.install.outputs.bot }}
        GITHUB_TOKEN: ${{ inputs.token }}
        OPBENCH_NAME: ${{ inputs.name }}
        OPBENCH_LABEL: ${{ inputs.label }}
        OPBENCH_PATHS: ${{ inputs.paths }}
        OPBENCH_SHARD: ${{ inputs.shard }}
      run: |
        "$BOT" action select --name="$OPBENCH_NAME" --label="$OPBENCH_LABEL" --paths="$OPBENCH_PATHS" \
          --shard="$OPBENCH_SHARD"

    # In the other modes, the workflow that publishes does this.
    - name: Set the status to pending
      if: inputs.mode == 'both' && steps.select.outputs.head
      continue-on-error: true
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        BOT: ${{ steps.install.outputs.bot }}
        GITHUB_TOKEN: ${{ inputs.token }}
        OPBENCH_NAME: ${{ inputs.name }}
      run: |
        "$BOT" action start --name="$OPBENCH_NAME"

    # The bot checks each build against its inputs, so the latest cache will do, and a failure here costs only time.
    # A + ends the check's name in the key, so that the check `cpu` cannot restore the cache of `cpu2`.
    - id: restore
      name: Restore the builds
      if: inputs.mode == 'build' || ((inputs.mode == 'both' || inputs.mode == 'compare') && steps.select.outputs.head)
      continue-on-error: true
      uses: actions/cache/restore@27d5ce7f107fe9357f9df03efb73ab90386fccae # v5.0.5
      with:
        path: ${{ runner.temp }}/opbench-cache
        key: opbench-builds-${{ runner.os }}-${{ runner.arch }}-${{ inputs.name }}+
        restore-keys: opbench-builds-${{ runner.os }}-${{ runner.arch }}-${{ inputs.name }}+

    - id: compare
      name: Compare
      if: (inputs.mode == 'both' || inputs.mode == 'compare') && steps.select.outputs.head
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        BOT: ${{ steps.install.outputs.bot }}
        OPBENCH_BASE: ${{ steps.select.outputs.base }}
        OPBENCH_HEAD: ${{ steps.select.outputs.head }}
        OPBENCH_FOLDER: ${{ steps.select.outputs.folder }}
        OPBENCH_PYTHON: ${{ inputs.python }}
        OPBENCH_SUITE: ${{ inputs.suite }}
        OPBENCH_THRESHOLD: ${{ inputs.threshold }}
        OPBENCH_BUDGET: ${{ inputs.budget }}
        OPBENCH_ARGUMENTS: ${{ inputs.arguments }}
        OPBENCH_SHARD: ${{ inputs.shard }}
        OPBENCH_CACHE: ${{ runner.temp }}/opbench-cache
      run: |
        "$BOT" action measure "$OPBENCH_BASE" "$OPBENCH_HEAD" --folder="$OPBENCH_FOLDER" \
          --python="$OPBENCH_PYTHON" --suite="$OPBENCH_SUITE" --threshold="$OPBENCH_THRESHOLD" \
          --budget="$OPBENCH_BUDGET" --shard="$OPBENCH_SHARD" --arguments="$OPBENCH_ARGUMENTS"

    - id: build
      name: Build
      if: inputs.mode == 'build'
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        BOT: ${{ steps.install.outputs.bot }}
        OPBENCH_PYTHON: ${{ inputs.python }}
        OPBENCH_CACHE: ${{ runner.temp }}/opbench-cache
      run: |
        "$BOT" action build --python="$OPBENCH_PYTHON"

    - name: Keep the builds
      if: steps.compare.outputs.builds || steps.build.outputs.builds
      continue-on-error: true
      uses: actions/cache/save@27d5ce7f107fe9357f9df03efb73ab90386fccae # v5.0.5
      with:
        path: ${{ runner.temp }}/opbench-cache
        key: opbench-builds-${{ runner.os }}-${{ runner.arch }}-${{ inputs.name }}+${{ steps.compare.outputs.builds || steps.build.outputs.builds }}

    # If this fails, the next step reports the shards as missing.
    - name: Fetch the shards
      if: inputs.mode == 'merge' && steps.select.outputs.head
      continue-on-error: true
      uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
      with:
        pattern: ${{ steps.select.outputs.artifact }}.shard*
        path: ${{ steps.select.outputs.folder }}.shards

    - name: Merge the shards
      if: inputs.mode == 'merge' && steps.select.outputs.head
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        BOT: ${{ steps.install.outputs.bot }}
        OPBENCH_FOLDER: ${{ steps.select.outputs.folder }}
      run: |
        "$BOT" action merge "$OPBENCH_FOLDER.shards" --folder="$OPBENCH_FOLDER"

    # Enterprise Server refuses this version, which must not cost the verdict.
    - name: Keep the report
      if: steps.select.outputs.verdict == 'skipped' || (inputs.mode != 'select' && steps.select.outputs.report)
      continue-on-error: true
      uses: actions/upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f # v7.0.0
      with:
        name: ${{ steps.select.outputs.artifact }}
        path: ${{ steps.select.outputs.folder }}
        overwrite: true

    - id: conclude
      name: Write the summary
      if: (inputs.mode == 'merge' || (inputs.mode == 'compare' && !inputs.shard)) && steps.select.outputs.report
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        BOT: ${{ steps.install.outputs.bot }}
        OPBENCH_NAME: ${{ inputs.name }}
        OPBENCH_REPORT: ${{ steps.select.outputs.report }}
      run: |
        "$BOT" action conclude "$OPBENCH_REPORT" --name="$OPBENCH_NAME"

    - id: publish
      name: Post the verdict
      if: inputs.mode == 'both' || inputs.mode == 'publish'
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        BOT: ${{ steps.install.outputs.bot }}
        GITHUB_TOKEN: ${{ inputs.token }}
        OPBENCH_NAME: ${{ inputs.name }}
        OPBENCH_WORKFLOW: ${{ inputs.workflow }}
        OPBENCH_REPORT: ${{ steps.select.outputs.report }}
        OPBENCH_SKIPPED: ${{ steps.select.outputs.verdict }}
      run: |
        "$BOT" publish --name="$OPBENCH_NAME" --workflow="$OPBENCH_WORKFLOW" \
          ${OPBENCH_REPORT:+"$OPBENCH_REPORT"} ${OPBENCH_SKIPPED:+--skipped}
