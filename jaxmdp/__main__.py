"""`python -m jaxmdp`, the same as the `jaxmdp` command."""

from jaxmdp._src.cli.main import main

if __name__ == "__main__":
    main()
