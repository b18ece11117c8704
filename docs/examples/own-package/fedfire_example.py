"""A defense with memory, an attack, a codec and a task, from outside fedfire."""

from pathlib import Path

import numpy as np

import fedfire


class Reputation(fedfire.Rule):
    """Weighs each node by how well it has agreed with the median, this round and before."""

    remembers = True

    fading: float = 0.5

    def decide(self, round: fedfire.Round) -> fedfire.Decision:
        def cosines() -> np.ndarray:
            median = np.median(round.updates, axis=0)
            return round.updates @ median / (round.norms * np.linalg.norm(median) + 1e-30)

        before = np.array([round.memory.get(name, [0])[0] for name in round.names], float)
        after = self.fading * before + (1 - self.fading) * round.score("cosines", cosines)
        weights = after.clip(0)
        return fedfire.Decision(
            weights / (weights.sum() or 1),
            memory=dict(zip(round.names, after[:, None].astype(np.float32), strict=True)),
        )


class Reverse(fedfire.Attack):
    """Sends its own update backwards."""

    times: float = 5

    def tamper(self, update: np.ndarray, view: fedfire.LocalView) -> np.ndarray:
        return -self.times * update


class Float16(fedfire.Codec):
    """A codec that sends each value in two bytes."""

    def body_size(self, layout: fedfire.Layout) -> int:
        return 2 * layout.size

    def pack(self, update: np.ndarray, layout: fedfire.Layout) -> bytes:
        return update.astype("<f2").tobytes()

    def unpack(self, body: memoryview, layout: fedfire.Layout) -> np.ndarray:
        return np.frombuffer(body, "<f2").astype(np.float32)


class Tones(fedfire.TorchTask):
    """Which of four pitches two noisy microphones hear. The sounds are synthetic."""

    width: int = 8

    def model(self):
        from torch import nn  # Here, so that a node without torch can use the other classes.

        return nn.Sequential(
            *(nn.Conv1d(2, self.width, 9), nn.BatchNorm1d(self.width), nn.ReLU()),
            *(nn.AdaptiveAvgPool1d(1), nn.Flatten(), nn.Dropout(0.1), nn.Linear(self.width, 4)),
        )

    def arrays(self, dataset: Path) -> dict[str, np.ndarray]:
        random = np.random.default_rng(0)
        pitches = random.integers(4, size=1500)
        angles = 0.5 * (1 + pitches[:, None, None]) * np.arange(32)
        tones = np.sin(angles + random.uniform(0, 2 * np.pi, (1500, 2, 1)))
        return {"x": tones + random.normal(0, 0.5, tones.shape), "y": pitches}
