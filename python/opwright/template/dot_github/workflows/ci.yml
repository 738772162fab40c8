name: CI

on: [push, pull_request]

jobs:
  wheel:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.13"
      # Say where opwright comes from, as in "opwright[torch,build] @ git+<url>".
      - run: pip install "opwright[torch,build]" pytest
      - run: pytest
      - run: opwright build ops.cu --wheel --name my_ops -o dist
      - uses: actions/upload-artifact@v4
        with:
          path: dist
