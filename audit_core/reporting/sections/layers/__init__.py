"""The sections and tiles of the five layers."""

from audit_core.audit.names import Layer
from audit_core.reporting import labels
from audit_core.reporting.document import LayerTile, Section
from audit_core.reporting.labels import format_band
from audit_core.reporting.sections.findings import format_layer_finding, format_layer_metric
from audit_core.reporting.sections.layers import association, calibration, control, oracle, transfer
from audit_core.reporting.view_model import AuditViewModel

MEANINGS = {
    Layer.TRANSFER: (
        "Gini measures how well the score separates defaults from non-defaults: 0 is random and 1 is "
        "perfect. Gini = 2 × AUROC − 1."
    ),
    Layer.ORACLE: (
        "The oracle is a model re-estimated on the review vintage. The gap is its uplift in Gini on holdout "
        "loans, which is what retraining could recover."
    ),
    Layer.CALIBRATION: (
        "Predicted PDs are compared with observed default rates. "
        "Points above the diagonal mean that risk is understated."
    ),
    Layer.ASSOCIATION: (
        "The change in each feature's association with default is divided by the change expected from "
        "sampling error alone: the noise baseline."
    ),
    Layer.CONTROL: (
        "Drift of known size is injected into a copy of the outcomes, to measure the audit's power. "
        "The absence of an alarm rules out only drift above the minimum detectable drift."
    ),
}
EVIDENCE_BUILDERS = {
    Layer.TRANSFER: transfer.add_evidence,
    Layer.ORACLE: oracle.add_evidence,
    Layer.CALIBRATION: calibration.add_evidence,
    Layer.ASSOCIATION: association.add_evidence,
    Layer.CONTROL: control.add_evidence,
}


def build_layer_section(view: AuditViewModel, layer: Layer) -> Section:
    """Return the section of `layer` in `view`, with charts and tables if it has evidence."""
    band = view.get_layer_band(layer)
    section = Section(
        labels.LAYER_TITLES[layer],
        format_layer_finding(view, layer),
        MEANINGS[layer],
        band,
        format_band(layer, band),
    )
    # Calibration is still drawn where uneven maturity keeps it from being judged.
    reason = view.explain_not_assessable(Layer.TRANSFER if layer == Layer.CALIBRATION else layer)
    has_evidence = view.control is not None if layer == Layer.CONTROL else not reason
    return EVIDENCE_BUILDERS[layer](view, section) if has_evidence else section


def build_layer_tiles(view: AuditViewModel) -> dict[Layer, LayerTile]:
    """Return the tile of each layer in the context of `view`, in layer order."""
    bands = {layer: view.get_layer_band(layer) for layer in Layer}
    return {
        layer: LayerTile(
            labels.LAYERS[layer], band, format_band(layer, band), format_layer_metric(view, layer)
        )
        for layer, band in bands.items()
    }
