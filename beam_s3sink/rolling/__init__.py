"""Filling an open object with chunks, and sealing it where the policy says. No Beam in it."""

from ..formats.base import Format
from ..formats.rows import RowFormat
from ..policy import Policy, Summary
from ..storage.staging import Staging
from .base import Bag, ListBag, OpenObject
from .rows import OpenRows
from .tables import OpenTable

__all__ = ["Bag", "ListBag", "OpenObject", "open_object"]


def open_object(
    prefix: str, format: Format, policy: Policy, staging: Staging, summary: Summary, kept: Bag, loose: Bag
) -> OpenObject:
    kind = OpenRows if isinstance(format, RowFormat) else OpenTable
    return kind(prefix, format, policy, staging, summary, kept, loose)
