"""`python -m compat` is the `rllib-compat` command."""

from compat.cli.main import main

if __name__ == "__main__":
    main()
