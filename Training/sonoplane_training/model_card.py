"""The model card of a trained model set. It names no file and no patient."""

from collections.abc import Sequence
from dataclasses import dataclass

CARD_FILE_NAME = "card.md"


@dataclass(frozen=True)
class ModelCard:
    """The Markdown fragments of a card that depend on what was trained.

    Attributes:
        purpose: One sentence on what the model set does.
        data: A summary of the training data.
        recipe: The command and its options.
        measured_error: Paragraphs or tables with the held-out error, or with the reason that it was not measured.
        limitations: Known failure modes, one per bullet.
    """

    purpose: str
    data: str
    recipe: str
    measured_error: Sequence[str]
    limitations: Sequence[str]

    def format_markdown(self, *, name: str, version: str, licence: str, origin: str) -> str:
        """Format the card of the model set `name`. `origin` is a sentence on its initial weights."""
        facts = {"Version": version, "Licence": licence, "Data": self.data, "Recipe": f"{self.recipe} {origin}"}
        paragraphs = [
            f"# {name}",
            f"{self.purpose} For research, not diagnosis.",
            "\n".join(f"- **{title}:** {text}" for title, text in facts.items()),
            "## Measured error",
            *self.measured_error,
            "## Where it fails",
            "\n".join(f"- {limitation}" for limitation in self.limitations),
        ]
        return "\n\n".join(paragraphs) + "\n"
