"""GP-Hedge (Hoffman, Brochu and de Freitas, 2011): each acquisition nominates a point, and past nominees weigh them."""

from collections.abc import Callable

import numpy as np
import torch

from torchbo.acquisition.batch import Selector
from torchbo.history import History
from torchbo.strategies.base import Proposal
from torchbo.surrogates.belief import Belief

PORTFOLIO = ("qei", "pi", "ucb", "thompson")
DECAY = 0.9  # or an early leader would never be displaced
MEMORY = 40  # trials, after which a reward has decayed away


def chances(rewards: np.ndarray) -> np.ndarray:
    """From rewards, oldest first (trials x acquisitions), the probability of following each acquisition."""
    gains = DECAY ** np.arange(len(rewards))[::-1] @ rewards
    weights = np.exp(gains - gains.max())
    return weights / weights.sum()


def _rewards(history: History, belief: Belief) -> np.ndarray:
    """What the present model thinks of past nominees: their value if feasible, and the worst value if not."""
    past = [trial.notes["nominees"] for trial in history.inside if "nominees" in trial.notes][-MEMORY:]
    at = belief.gp.moments(belief.coding.snap(belief.coding.array(past).reshape(-1, len(history.space))))
    values = at.mean[0].lerp(belief.data.targets[0].max(), 1 - belief.log_feasibility(at).exp())
    return -values.view(-1, len(PORTFOLIO)).cpu().numpy()


def propose_hedged(
    history: History, belief: Belief, selector: Callable[[str], Selector], q: int, rng: np.random.Generator
) -> list[Proposal]:
    selectors, odds = [selector(name) for name in PORTFOLIO], chances(_rewards(history, belief))
    proposals: list[Proposal] = []
    while len(proposals) < q and len(nominees := torch.cat([each.nominate() for each in selectors])) == len(selectors):
        chosen = int(rng.choice(len(PORTFOLIO), p=odds))
        for each in selectors:
            each.accept(nominees[chosen, None])
        notes = {"acquisition": PORTFOLIO[chosen], "nominees": nominees.tolist()}
        proposals.append(Proposal(belief.coding.decode(nominees[chosen, None])[0], notes=notes))
    return proposals
