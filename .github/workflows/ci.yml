name: CI

on:
  push:
  pull_request:
  schedule:
    # There is no lock file, so a weekly run shows when a new release of a dependency breaks a fresh install.
    - cron: "17 5 * * 1"

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.event_name }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - uses: actions/setup-node@v4
        with:
          node-version: "20"
      - name: Allow user namespaces, which Ubuntu restricts and the sandbox tests need
        run: sudo sysctl -w kernel.apparmor_restrict_unprivileged_userns=0
      - name: Run the linters and all tests, as root
        run: |
          sudo chown -R root: .
          sudo -H env "PATH=$PATH" bash .ci/run
