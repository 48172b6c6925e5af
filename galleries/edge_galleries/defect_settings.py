"""How a store of defects is searched."""

from typing import Literal

from edge_galleries.settings import Stored

Distance = Literal["manhattan", "euclidean", "cosine", "jaccard"]
Method = Literal["auto", "manhattan", "euclidean", "cosine", "jaccard"]


class DefectSettings(Stored, frozen=True):
    method: Method = "auto"  # As the user asked for it. A distance names the paper's plain form.
    learned: bool = False  # Whether `auto` found a metric that beats the plain form with Manhattan distance.
    looks: bool = False  # Whether that metric needs the embedder's view of each region.

    @property
    def distance(self) -> Distance:
        if self.method == "auto":
            return "euclidean" if self.learned else "manhattan"
        return self.method
