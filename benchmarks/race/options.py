"""The options that the race and the whole-command comparison share."""

import argparse

from race.designs import DESIGNS


def parser_for(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument(
        "--models", nargs="+", choices=DESIGNS, default=list(DESIGNS), metavar="NAME", help="%(choices)s"
    )
    parser.add_argument("--seed", type=int, default=1, help="of the simulated data and of the samplers")
    parser.add_argument("--cpu-time", action="store_true", help="count CPU seconds, for tuning on a busy machine")
    return parser
