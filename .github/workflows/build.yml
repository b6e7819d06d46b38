name: build

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  wheel:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: pip wheel --no-deps --wheel-dir dist .
      - name: Run the main job from the wheel, with no extras
        working-directory: ${{ runner.temp }}
        run: |
          pip install "$GITHUB_WORKSPACE"/dist/*.whl
          jaxmdp evaluate access-control --method both
      - uses: actions/upload-artifact@v4
        with:
          name: wheel
          path: dist/*.whl

  image:
    runs-on: ubuntu-latest
    strategy:
      matrix:
        target: [cpu, cuda]
    env:
      TARGET: ${{ matrix.target }}
    steps:
      - uses: actions/checkout@v4
      - run: docker build -f docker/Dockerfile --target "$TARGET" -t "jaxmdp:$TARGET" .
      - name: Run it on the CPU, since the runner has no GPU
        run: docker run --rm -e JAX_PLATFORMS=cpu "jaxmdp:$TARGET" evaluate two-state
