"""What a researcher writes to train a model of their own."""

from abc import abstractmethod
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from numpy.typing import ArrayLike

from fedfire.core.registry import Options
from fedfire.data.fetch.research_data import read_npz

if TYPE_CHECKING:
    from torch import nn


class TorchTask(Options):
    """A classifier and its examples. The fields of a subclass are its options."""

    @abstractmethod
    def model(self) -> "nn.Module":
        """A new network, which gives a row of logits for each example of a batch."""

    def arrays(self, dataset: Path) -> Mapping[str, ArrayLike]:
        """The examples ``x``, of any shape, and their classes ``y``, counted from 0.

        ``is_test`` may mark the test split, and ``subject`` the owner of each example.
        ``dataset`` is what the user named, or else a folder in the cache that this task may fill.
        By default it is an ``.npz`` file with these arrays.
        """
        return read_npz(dataset)
