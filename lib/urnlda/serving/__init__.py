"""A trained model in one process, with no JVM."""

from urnlda.serving.loaded_model import (
    Model,
    PreparedCandidates,
    Recommendation,
    Results,
    Row,
    Similar,
    load,
)

__all__ = ["Model", "PreparedCandidates", "Recommendation", "Results", "Row", "Similar", "load"]
