"""What every kind of worker shares: a task's outcome is its result, or a failure that stays with it."""

import threading
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

from bayesdsl.errors import UserError

Task = TypeVar("Task")
Result = TypeVar("Result")

TASKS_A_WORKER = 2
"""How many are handed out at a time: enough to keep a worker busy, and few, so that memory stays flat."""

# Compiling is not made for threads, and a cluster's worker may have several.
_ONE_AT_A_TIME = threading.Lock()


@dataclass(frozen=True)
class Failure:
    """Why one task has no result."""

    message: str


DIED = Failure("the process that ran it died, perhaps for lack of memory. Try fewer --jobs, or this fit alone.")


def attempt(function: Callable[[Task], Result], task: Task) -> Result | Failure:
    try:
        with _ONE_AT_A_TIME:
            return function(task)
    except UserError as error:
        return Failure(str(error))
    except MemoryError:
        return Failure("there was not enough memory. Try fewer --jobs or --draws.")
    except Exception as error:
        return Failure(f"this is a bug in bayesdsl ({type(error).__name__}: {error}). Please report it.")
