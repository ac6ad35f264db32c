"""YAML as nodes. Scalars stay text, so an account id keeps its leading zeros and no tag builds an object."""

import itertools
import re
from typing import Any

import yaml

from .node import MAX_DEPTH, TOO_DEEP, Node, mapping

MAX_VALUES = 10_000

_STANDARD = "tag:yaml.org,2002:"


class _Loader(yaml.SafeLoader):
    depth = 0

    def compose_node(self, parent: Any, index: Any) -> Any:
        self.depth += 1
        if self.depth > MAX_DEPTH:
            raise yaml.MarkedYAMLError(problem=f"it {TOO_DEEP}", problem_mark=self.get_mark())
        node = super().compose_node(parent, index)
        self.depth -= 1
        return node


def parse(text: str, file: str) -> Node:
    # Data Prepper's examples stand for the rest of a pipeline with an indented `...`, which is not YAML.
    text = re.sub(r"(?m)^ +\.\.\. *(#.*)?$", "", text)
    try:
        root = yaml.compose(text, _Loader)
    except yaml.MarkedYAMLError as error:
        problem = re.split("""['"]""", error.problem or "")[0]  # what it quotes may be part of a secret
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        Node(None, file, line).fail(f"is not valid YAML: {problem.strip()}")
    except yaml.reader.ReaderError as error:
        Node(None, file, text.count("\n", 0, error.position) + 1).fail("holds a control character")
    seen = itertools.count(1)

    def convert(source: yaml.Node, depth: int) -> Node:
        node = Node(None, file, source.start_mark.line + 1)
        if depth > MAX_DEPTH:
            node.fail(TOO_DEEP)
        if next(seen) > MAX_VALUES:
            node.fail(f"holds more than {MAX_VALUES:,} values once its aliases are expanded")
        if not re.fullmatch(f"{_STANDARD}[a-z]+", source.tag):
            node.fail("has a YAML tag, which is not supported")
        if isinstance(source, yaml.MappingNode):
            pairs = [(convert(key, depth + 1), convert(value, depth + 1)) for key, value in source.value]
            node.value = mapping(pairs)
            if (merged := node.value.pop("<<", None)) is not None:
                for base in merged.items() if isinstance(merged.value, list) else [merged]:
                    node.value = base.children() | node.value
        elif isinstance(source, yaml.SequenceNode):
            node.value = [convert(item, depth + 1) for item in source.value]
        elif source.tag != f"{_STANDARD}null":
            node.value = source.value
        return node

    return Node(None, file, 1) if root is None else convert(root, 1)
