"""The model files as they are now, which a baseline's files are paired with."""

import os
from collections.abc import Collection, Sequence
from typing import NamedTuple

from tflops.sources.checkout import Checkout
from tflops.sources.keys import Key, address_of, is_hosted


class CurrentFiles(NamedTuple):
    """The model files in the work tree, to be paired with a baseline."""

    folders: Sequence[Key]  # where the patterns for the checked models start
    checkout: Checkout | None  # None if the current models are the rows of a saved scan
    listed: Collection[Key] = ()  # the files that are not on disk: hosted ones, or that scan's
    other_folders: Sequence[Key] = ()  # where the patterns of all budgets start
    budget_folder: str = os.curdir  # the folder of the budget file

    def has(self, file: Key) -> bool:
        if file in self.listed:
            return True
        if not self.checkout or is_hosted(file):
            return False
        return self.checkout.has(address_of(file))
