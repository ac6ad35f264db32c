"""Patient retries."""

import logging
import random
from collections.abc import Callable
from time import sleep
from typing import TypeVar

Result = TypeVar("Result")

_LOG = logging.getLogger(__name__)
_FIRST_DELAY_SECS, _LONGEST_DELAY_SECS = 0.1, 10.0
_RETRIES_BEFORE_WARNING = 6


def retry(action: Callable[[], Result], passing: Callable[[Exception], bool], retries: int, doing: str) -> Result:
    """Calls `action` again after each passing fault, with growing delays, and raises the last fault."""
    attempt = 0
    while True:
        try:
            return action()
        except Exception as error:
            if attempt >= retries or not passing(error):
                raise
            if attempt == _RETRIES_BEFORE_WARNING:
                _LOG.warning("still trying to %s: %s", doing, error)
        sleep(min(_FIRST_DELAY_SECS * 2 ** min(attempt, 16), _LONGEST_DELAY_SECS) * random.uniform(0.7, 1))
        attempt += 1
