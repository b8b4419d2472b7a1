"""One colour and marker for each model and band (Okabe–Ito palette)."""

from dataclasses import dataclass

from audit_core.audit.result import Band
from audit_core.reporting import labels

GREY, GRID, BLUE, SKY = "#8A8F98", "rgba(128,134,146,0.22)", "#0072B2", "#56B4E9"
BAND_COLOURS = {
    Band.BENIGN: "#009E73",
    Band.MIDDLE: "#E69F00",
    Band.ADVERSE: "#D55E00",
    Band.INCONCLUSIVE: GREY,
    Band.NOT_ASSESSABLE: GREY,
}


@dataclass(frozen=True)
class Style:
    """The legend name, colour, marker symbol and dash pattern of a series."""

    name: str
    colour: str
    symbol: str = "circle"
    dash: str = "solid"


MODEL_STYLES = {
    "score": Style(labels.MODELS["score"], "#8467D7", "star"),
    "logreg": Style(labels.MODELS["logreg"], BLUE, "circle"),
    "hgb": Style(labels.MODELS["hgb"], "#CC79A7", "square"),
    "rf": Style(labels.MODELS["rf"], SKY, "diamond"),
}


def get_band_style(band: Band, name: str) -> Style:
    """Return the style of `band`, with `name` in the legend."""
    symbol = {Band.BENIGN: "circle", Band.MIDDLE: "diamond", Band.ADVERSE: "triangle-up"}.get(
        band, "circle-open"
    )
    return Style(name, BAND_COLOURS[band], symbol)
