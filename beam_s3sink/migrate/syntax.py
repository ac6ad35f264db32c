"""The grammar of SPL2 sink calls, and of JSON, which is also how SPL2 writes its maps and lists."""

import dataclasses
import functools
import json
import re
from typing import Any

import lark

from .node import MAX_DEPTH, TOO_DEEP, Node, mapping

# Commas between members are optional, because the Collect service's documented answers lack some.
_GRAMMAR = r"""
    pipeline: ("..." | "|" | ";" | stage | _INTO call)*
    stage: STAGE
    ?value: text | word | call | map | list
    text: STRING
    word: WORD | QUOTED_FIELD
    call: WORD "(" (argument ("," argument)*)? ")"
    ?argument: value | word (":" | "=") value -> pair
    map: BRACE (member ","?)* "}"
    member: (text | word) ":" value -> pair
    list: BRACKET (value ("," value)*)? "]"

    _INTO.2: /into\b/i
    STAGE: /[\w$](?:"(?:[^"\\]|\\.)*"|[^|;"])*/
    STRING: /"(?:[^"\\\n]|\\.)*"/
    WORD: /-?\w[\w.-]*/
    QUOTED_FIELD: /'[^'\n]+'/
    BRACE: "{"
    BRACKET: "["
    %ignore /\s+/
    %ignore /(\/\/|#)[^\n]*/
    %ignore /\/\*[\s\S]*?\*\//
"""


def parse(text: str, file: str, start: str) -> Any:
    """A `value` gives its node. A `pipeline` gives a list: a call for each `into`, a name for each other stage."""
    try:
        tree = _parser(start).parse(text)
    except lark.UnexpectedInput as error:  # its own message quotes the text, which may hold a secret
        ended = isinstance(error, lark.UnexpectedToken) and error.token.type == "$END"
        problem = "ends too soon" if ended else f"has a syntax error at column {error.column}"
        Node(None, file, max(error.line, 1)).fail(problem)
    try:
        return _Nodes(file).transform(tree)
    except lark.exceptions.VisitError as error:
        raise error.orig_exc from None


@functools.cache
def _parser(start: str) -> lark.Lark:
    return lark.Lark(_GRAMMAR, parser="lalr", start=start)


@lark.v_args(inline=True)
class _Nodes(lark.visitors.Transformer_NonRecursive[lark.Token, Any]):
    def __init__(self, file: str) -> None:
        super().__init__(visit_tokens=False)
        self._file = file

    def pipeline(self, *stages: Node) -> Any:
        return list(stages)

    def stage(self, token: lark.Token) -> Node:
        name = re.findall(r"(?i)(?:\$\w+ *= *)?(from +[\w$]+|[\w$]+)", token)[0]
        return self._node(token, None, name=name[:60])

    def text(self, token: lark.Token) -> Node:
        try:
            text = json.loads(token, strict=False)
            text.encode()
        except ValueError:
            self._node(token, None).fail("has a string with a wrong escape; write a backslash as \\\\")
        return self._node(token, text)

    def word(self, token: lark.Token) -> Node:
        return self._node(token, None if token.lower() == "null" else str(token), bare=True)

    def pair(self, key: Node, value: Node) -> tuple[Node, Node]:
        return key, value

    def call(self, token: lark.Token, *arguments: Any) -> Node:
        inner = [argument[1] if isinstance(argument, tuple) else argument for argument in arguments]
        node = self._container(token, list(arguments), inner)
        return dataclasses.replace(node, function=token[:60].lower(), name=token[:60].lower())

    def map(self, token: lark.Token, *pairs: tuple[Node, Node]) -> Node:
        return self._container(token, mapping(pairs), [value for _, value in pairs])

    def list(self, token: lark.Token, *items: Node) -> Node:
        return self._container(token, [*items], items)

    def _container(self, token: lark.Token, value: Any, inner: Any) -> Node:
        node = self._node(token, value, depth=1 + max((item.depth for item in inner), default=0))
        return node if node.depth <= MAX_DEPTH else node.fail(TOO_DEEP)

    def _node(self, token: lark.Token, value: Any, **details: Any) -> Node:
        return Node(value, self._file, token.line or 1, **details)
