name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

jobs:
  check:
    runs-on: ubuntu-24.04
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - uses: actions/cache@v4
        with:
          path: ~/.cache/uv
          key: uv-check-${{ hashFiles('requirements-dev.txt') }}
      - run: make check

  sandbox:
    name: ${{ matrix.target }}
    needs: check
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    strategy:
      fail-fast: false
      matrix:
        target: [test, test-oldest, test-deployed, test-newest, test-ipv6]
    env:
      TARGET: ${{ matrix.target }}
    steps:
      - uses: actions/checkout@v5
        with:
          # The upgrade test installs released commits.
          fetch-depth: 0
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - uses: actions/cache@v4
        with:
          path: ~/.cache/uv
          key: uv-${{ matrix.target }}-${{ hashFiles('requirements-*.txt') }}
      - uses: actions/cache@v4
        with:
          path: ~/.cache/airflow-provider-kueue
          key: sandbox-${{ matrix.target }}-${{ hashFiles('sandbox/parts/**', 'sandbox/options.py', 'Makefile') }}
          # Each part has a key of its own, so only those that have changed are built again.
          restore-keys: |
            sandbox-${{ matrix.target }}-
            sandbox-
      # The sandbox needs root.
      - run: sudo env XDG_CACHE_HOME="$HOME/.cache" make "$TARGET" PYTHON="$(command -v python)"
      - name: Stop the sandbox, and let the runner read what root wrote
        if: always()
        run: |
          sudo make down
          sudo chmod -R a+rX ~/.cache/uv ~/.cache/airflow-provider-kueue .sandbox*
      - uses: actions/upload-artifact@v4
        if: failure()
        with:
          name: component-logs-${{ matrix.target }}
          path: .sandbox*/component-logs
          include-hidden-files: true
          retention-days: 7
