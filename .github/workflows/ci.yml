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
    strategy:
      fail-fast: false
      matrix:
        python: ["3.11", "3.14"]
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
      - uses: actions/setup-node@v4
        with:
          node-version: "20"
      - name: Allow user namespaces, which Ubuntu restricts and the sandbox tests need
        run: sudo sysctl -w kernel.apparmor_restrict_unprivileged_userns=0
      - name: Run the linters and all tests, as root
        run: |
          sudo chown -R root: .
          sudo -H env "PATH=$PATH" bash .ci/run

  arm64:
    runs-on: ubuntu-24.04-arm
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - name: Allow user namespaces, which Ubuntu restricts and the sandbox tests need
        run: sudo sysctl -w kernel.apparmor_restrict_unprivileged_userns=0
      - name: Run the tests that depend on the processor, as root
        run: |
          sudo chown -R root: .
          sudo -H env "PATH=$PATH" python3 bootstrap.py test tests/sandbox tests/checkpoints tests/portable

  # These machines have no Linux for a node, so their kernels are unconfined.
  portable:
    strategy:
      fail-fast: false
      matrix:
        os: [macos-latest, windows-latest]
        python: ["3.11", "3.14"]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
      - run: python -m pip install --editable ".[js,lab,test]"
      - run: python -m pytest tests/portable -m "not needs_node"
