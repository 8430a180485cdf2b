"""What a search by models keeps from one point to the next, and how that is stored."""

import json
from dataclasses import asdict, dataclass, field

import numpy as np

from thalweg.surrogates.bfgs import Bfgs
from thalweg.surrogates.exploration import Exploration
from thalweg.surrogates.noise import Repeats
from thalweg.surrogates.poll import Poll
from thalweg.surrogates.trust_region import TrustRegion


@dataclass
class SearchState:
    """All that a search has decided, beside its samples."""

    exploration: Exploration
    region: TrustRegion | None = None
    descending: list[int] = field(default_factory=list)  # The samples that the region is waiting for.
    ends: list[int] = field(default_factory=list)  # The best sample of each descent that has ended.
    explore_until: int = 0  # A number of samples.
    explored_at: int = 0  # The last sample that explored during a descent, and how many later the next will.
    gap: float = 4
    has_polished: bool = False
    designed: int = 0  # How many points of the opening design have been offered.
    has_listed_all: bool = False  # Whether every point that there is has been asked for.
    bfgs: Bfgs | None = None  # It takes the descent's turns, but for those at which it has to wait.
    modelled: int = 0  # The points that the region has proposed, since it or BFGS last began.
    bfgs_failures: int = 0
    differences: list[int] = field(default_factory=list)  # Samples too near another to help a model.
    repeats: Repeats = field(default_factory=Repeats)
    last: int | None = None  # The number of samples at which a noisy search ends, if before its budget.
    poll: Poll = field(default_factory=Poll)

    def dumps(self) -> str:
        return json.dumps(asdict(self), default=np.ndarray.tolist)

    @classmethod
    def loads(cls, text: str) -> "SearchState":
        fields = json.loads(text)
        exploration, poll = fields["exploration"], fields.setdefault("poll", {})
        fields["exploration"] = Exploration(
            np.array(exploration["hyperparameters"]), exploration["fitted_at"]
        )
        fields["repeats"] = Repeats(**fields.get("repeats", {}))
        if (bfgs := fields.get("bfgs")) is not None:
            names = (name for name in ("root", "step", "gradient", "direction") if bfgs[name] is not None)
            fields["bfgs"] = Bfgs(**bfgs | {name: np.array(bfgs[name]) for name in names})
        for owner, key in (fields, "region"), (poll, "home"):
            if (region := owner.get(key)) is not None:
                arrays = {name: np.array(region[name]) for name in ("axes", "hessians", "margins")}
                owner[key] = TrustRegion(**region | arrays)
        fields["poll"] = Poll(**poll)
        return cls(**fields)
