"""Walks over the syntax tree, without recursion: a long sum is a deep tree."""

from collections.abc import Iterator

from bayesdsl.syntax.nodes import Node, Program


def children(node: Node | Program) -> Iterator[Node]:
    for value in vars(node).values():
        yield from (each for each in (value if isinstance(value, tuple) else (value,)) if isinstance(each, Node))


def walk(root: Node | Program) -> Iterator[Node]:
    """Every node under `root`, and `root` if it is one, parents first."""
    pending: list[Node] = [root] if isinstance(root, Node) else [*reversed(root.statements)]
    while pending:
        node = pending.pop()
        yield node
        pending.extend(reversed(list(children(node))))
