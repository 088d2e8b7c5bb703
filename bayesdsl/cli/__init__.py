"""The command line: arguments in, text out. A command imports what it needs when it runs, so `--help` is quick."""

from bayesdsl.cli.app import invoke, main

__all__ = ["invoke", "main"]
