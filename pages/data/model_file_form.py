"""The model files on the Upload page, each with the production score that it replicates."""

from collections.abc import Sequence

import streamlit as st

from audit_core.ingestion.sources import LoanFile
from pages import components


def render_form(column_names: Sequence[str]) -> tuple[list[LoanFile], list[str | None]]:
    """Render the uploader. Return the files and, for each, the selected one of `column_names` or None."""
    with st.expander("Model files"):
        uploads = st.file_uploader(
            "Drop scorecard tables (CSV or xlsx), LightGBM text models or XGBoost JSON models.",
            accept_multiple_files=True,
            key="model files",
        )
        scores = []
        for upload in uploads:
            components.render_text(upload.name)
            scores.append(
                st.selectbox(
                    "Production score to replicate",
                    column_names,
                    None,
                    placeholder="None, or as stored",
                    key=f"model file score {upload.file_id}",
                )
            )
    return [LoanFile(upload.name, upload.getvalue()) for upload in uploads], scores
