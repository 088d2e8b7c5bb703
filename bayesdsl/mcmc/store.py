"""Draws kept in bounded memory."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


class Store:
    """Every `stride`-th draw of named arrays (chain, draw, ...). When it is over `capacity`, the stride doubles."""

    def __init__(self, stride: int, capacity: int) -> None:
        self.stride = stride
        self.steps = 0
        self._capacity = capacity
        self._blocks: dict[str, list[NDArray[Any]]] = {}

    def __len__(self) -> int:
        return self.steps // self.stride

    def wanted(self, steps: int) -> slice:
        """Which of the next `steps` draws to hand to `add`."""
        return slice(self.stride - 1 - self.steps % self.stride, steps, self.stride)

    def add(self, arrays: dict[str, NDArray[Any]], steps: int) -> None:
        # Whole new values are assigned together, so that Ctrl-C cannot leave arrays of unequal lengths.
        blocks = {name: [*self._blocks.get(name, []), np.ascontiguousarray(array)] for name, array in arrays.items()}
        self._blocks, self.steps = blocks, self.steps + steps
        while len(self) > self._capacity:
            halved = {name: [array[:, 1::2].copy()] for name, array in self.arrays().items()}
            self._blocks, self.stride = halved, 2 * self.stride

    def arrays(self) -> dict[str, NDArray[Any]]:
        self._blocks = {
            name: blocks if len(blocks) == 1 else [np.concatenate(blocks, axis=1)]
            for name, blocks in self._blocks.items()
        }
        return {name: blocks[0] for name, blocks in self._blocks.items()}
