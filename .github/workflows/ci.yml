# To publish, set the repository's Settings > Pages > Source to "GitHub Actions".
name: CI

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

# One run of a branch at a time, so that an older book never replaces a newer one.
concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      # scripts/native.py takes PoCL, oneDNN and Oclgrind from conda-forge with the
      # runner's own conda, and finds the runner's Chrome.
      - run: .ci/run

  # These jobs have not yet run, so a failure may be the first news of a real fault.
  # The book is published without waiting for them.
  wheel:
    strategy:
      fail-fast: false
      matrix:
        os: [macos-15, windows-2025, ubuntu-24.04-arm]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 20
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.13"
      - run: python -m pip wheel --no-deps --wheel-dir dist .
      - run: python -m pip install dist/*.whl
      - run: tilebook info
      - name: Check each primitive against the reference, compiled and then from disk
        run: |
          tilebook benchdnn --batch=tests/cli/each_driver.txt
          tilebook benchdnn --batch=tests/cli/each_driver.txt
      - name: Check products that use this CPU's dot instructions and its threads
        run: tilebook benchdnn --matmul --dt=f32,bf16,u8:s8:s8,s8:s8:s32 200x300:300x250

  # .ci/run builds the book beside the tests, which makes noise of its timings. The
  # copy that is published has a machine to itself.
  book:
    if: github.ref == 'refs/heads/main'
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - run: make book
      - uses: actions/upload-pages-artifact@v5
        with:
          path: book/_build/html

  publish:
    needs: [test, book]
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    permissions:
      pages: write
      id-token: write
    environment:
      name: github-pages
      url: ${{ steps.deploy.outputs.page_url }}
    steps:
      - id: deploy
        uses: actions/deploy-pages@v5
