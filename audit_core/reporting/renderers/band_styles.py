"""The symbol and the colours of each band in a report. Colours are hexadecimal RGB."""

from audit_core.audit.result import Band

TEXT_COLOUR, MUTED_COLOUR, BORDER_COLOUR, HEADER_FILL = "1B2430", "555E6B", "C9CDD3", "EEF1F4"
# A symbol for each band, so that colour is never the only indicator.
BAND_SYMBOLS = {
    Band.BENIGN: "✓",
    Band.MIDDLE: "!",
    Band.ADVERSE: "✕",
    Band.INCONCLUSIVE: "?",
    Band.NOT_ASSESSABLE: "–",
}
BAND_FILLS = {
    None: "E8F2F8",
    Band.BENIGN: "D6EFE9",
    Band.MIDDLE: "FBF0D6",
    Band.ADVERSE: "F8E0CF",
    Band.INCONCLUSIVE: "EBECEE",
    Band.NOT_ASSESSABLE: "EBECEE",
}


def format_badge(label: str, band: Band) -> str:
    """Return `label` after the symbol of `band`."""
    return f"{BAND_SYMBOLS[band]}\u00a0{label}"
