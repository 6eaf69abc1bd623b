name: Set up nox
description: Python and nox. Each session installs the rest itself.
runs:
  using: composite
  steps:
    - uses: actions/setup-python@v6
      with:
        python-version: "3.11"
    - run: python -m pip install "nox[uv]"
      shell: bash
