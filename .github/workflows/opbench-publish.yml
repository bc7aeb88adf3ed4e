# Posts what opbench.yml measured, and posts it again when someone replies `/bot accept`.
# This job can write, so it runs only the default branch's code and takes the report as untrusted data.
name: opbench-publish

on: # zizmor: ignore[dangerous-triggers] Nothing from the pull request is checked out or run.
  workflow_run:
    workflows: [opbench]
    types: [completed]
  issue_comment:
    types: [created, edited, deleted]

permissions: {}

jobs:
  publish:
    name: publish
    if: >-
      github.event.workflow_run || (github.event.issue.pull_request &&
      (contains(github.event.comment.body, '/bot accept') || contains(github.event.changes.body.from, '/bot accept')))
    runs-on: ubuntu-latest
    timeout-minutes: 15
    permissions:
      actions: read # The report.
      contents: read # The settings and the template.
      pull-requests: write # The comment.
      statuses: write # The check.
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: ./ # zizmor: ignore[self-repository] act and actionlint know no other spelling.
        with:
          mode: publish
