"""A two-stage detector whose answers a test dictates, and a verifier that answers when told to."""

from concurrent.futures import Future
from types import SimpleNamespace

from fedfire.watch.scoring.verification import VerifierQueue


class Networks:
    has_verifier = True
    info = SimpleNamespace(threshold=0.5, smoke_threshold=0.5, model_sha256="0")
    info.backbone = SimpleNamespace(has_verifier=False)  # So that it has no floor.

    def __init__(self, screen, verify):
        self.screen, self._verify, self.verified = screen, verify, 0

    def verify(self, picture):
        self.verified += 1
        return self._verify(picture)


class ManualVerifier(VerifierQueue):
    def __init__(self, **clock):
        super().__init__(SimpleNamespace(submit=self._enqueue), **clock)
        self.waiting = []

    def serve(self):
        work, future = self.waiting.pop(0)
        future.set_result(work())

    def _enqueue(self, work):
        self.waiting.append((work, future := Future()))
        return future
