name: test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    name: Python ${{ matrix.python }}, ${{ matrix.jax }} JAX
    runs-on: ubuntu-latest
    timeout-minutes: 90
    strategy:
      fail-fast: false
      matrix:
        include:
          - python: "3.11"
            jax: oldest
            pins: jax==0.10.2 jaxlib==0.10.2
          - python: "3.13"
            jax: newest
            pins: --upgrade jax jaxlib
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
          cache: pip
      - run: make test
        env:
          PINS: ${{ matrix.pins }}
          XLA_FLAGS: "" # Compile as users do.
