"""`python -m bayesdsl` is the `bayesdsl` command."""

from bayesdsl.cli import main

if __name__ == "__main__":
    main()
