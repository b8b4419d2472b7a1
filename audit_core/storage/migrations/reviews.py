"""Audit results, from format 1 to format 2.

Format 1 stored sentences, and derived the verdict on display. The derivation is frozen here, so that a
run keeps the verdict that was recorded for it, whatever later method versions decide.
"""

import re

from audit_core.storage.migrations.documents import Document

LIMITATION_CODES = {
    "The target has no outcomes": "no_outcomes",
    "The borrowers are too different": "no_common_support",
    "No feature has enough": "no_comparable_feature",
    "The two sides differ": "uneven_maturity",
    "A retrained model": "suspected_leak",
}
NOT_JUDGED_CODES = {"No outcomes yet": "no_outcomes", "Too small to judge": "too_few_defaults"}
RANKING_FAULTS = ("relationships_changed", "ranking_degraded")


def migrate_review(review: Document, thresholds: Document) -> Document:
    """Return the format-2 form of the format-1 `review`, which was locked with `thresholds`."""
    audit = review["audit"]
    evaluation = audit["evaluation"] = audit.pop("verdict")
    clauses = [clause for rule in evaluation["rules"] for clause in rule["clauses"]]
    for record in (*evaluation["contexts"].values(), *evaluation["rules"], *clauses):
        record["models"] = record.pop("families")
    for context in audit["contexts"].values():
        sentences = context["not_assessable"]
        context["level_assessable"] = sentences.pop("level", None) is None
        context["not_assessable"] = {layer: _parse_limitation(text) for layer, text in sentences.items()}
    if review["no_recalibration"]:
        review["no_recalibration"] = _parse_limitation(review["no_recalibration"])
    if (recalibration := review["recalibration"]) and recalibration["tested_on"] == "the second half":
        recalibration |= {"fitted_on": None, "tested_on": None}
    if recalibration:
        deployment = {name: recalibration.pop(name) for name in ("table", "exposure_at_risk", "approvals")}
        method = recalibration["recommended"]
        is_mapping = method in ("intercept", "slope", "isotonic")
        recalibration["deployments"] = {method: deployment} if is_mapping else {}
        recalibration["horizon"] = review["maturity"] and review["maturity"]["horizon"]
    if review["score"] and review["score"]["backtests"]:
        review["score"]["backtests"]["overall"]["name"] = "all"
    verdicts = _derive_verdicts(review, thresholds)
    for period in review["timeline"]:
        period["not_judged"] = NOT_JUDGED_CODES.get(period["not_judged"])
        if period["role"] == "target":
            period |= {name: verdicts[0][name] for name in ("conclusion", "status")}
        elif diagnosis := period["diagnosis"]:
            # Format 1 stored only the diagnosis of another vintage, on which no positive control ran.
            period["conclusion"], period["status"] = {
                "inconclusive": ("inconclusive", "inconclusive"),
                "no_material_change": ("sensitivity_unproven", "inconclusive"),
            }.get(diagnosis, (diagnosis, "adverse"))
    return review | {"verdicts": verdicts}


def _parse_limitation(text: str) -> Document:
    counts = [int(number.replace(",", "")) for number in re.findall(r"\d[\d,]*", text)]
    if text.startswith("Each half"):
        return {"code": "too_few_defaults_per_half", "min_count": counts[0]}
    if match := re.match(r"The (source|target|held-out part) has \d", text):
        sample = match[1].replace("held-out part", "holdout")
        names = "default_count", "repaid_count", "min_count"
        return {"code": "too_few_defaults", "sample": sample, **dict(zip(names, counts, strict=True))}
    return {"code": next(code for prefix, code in LIMITATION_CODES.items() if text.startswith(prefix))}


def _derive_verdicts(review: Document, thresholds: Document) -> list[Document]:
    evaluation = review["audit"]["evaluation"]
    control = evaluation["controls"].get("reversed") or evaluation["controls"].get("reinforcing")
    is_sensitive = bool(control) and any(control["detected"][1:])
    maturity_state = review["maturity"] and review["maturity"]["state"]
    verdicts = []
    for context in list(review["audit"]["contexts"]) or [None]:
        diagnosis = evaluation["diagnosis"].get(context, "inconclusive")
        score = evaluation["contexts"][context]["models"].get("score") if context else None
        is_miscalibrated = score is not None and score["calibration"] == "adverse"
        if maturity_state == "no_outcomes" or context is None:
            conclusion, status = "population_check" if context else "nothing_to_compare", "not_assessable"
        elif diagnosis == "inconclusive":
            conclusion, status = ("miscalibrated", "adverse") if is_miscalibrated else (diagnosis, diagnosis)
        elif diagnosis != "no_material_change":
            conclusion, status = diagnosis, "adverse"
        elif is_miscalibrated:
            conclusion, status = "unchanged_but_miscalibrated", "middle"
        else:
            conclusion, status = (
                (diagnosis, "benign") if is_sensitive else ("sensitivity_unproven", "inconclusive")
            )
        verdicts.append(
            {
                "context": context,
                "diagnosis": diagnosis,
                "conclusion": conclusion,
                "status": status,
                "is_miscalibrated": is_miscalibrated,
            }
        )
    main_verdict = verdicts[0]
    ratios = [
        measure["value"]
        for measure in review["audit"]["measures"]
        if (measure["context"], measure["model"], measure["metric"])
        == ("temporal", review["lead"], "actual_over_expected")
    ]
    has_fewer_defaults = sum(ratios) < len(ratios)  # The mean over seeds is below 1.
    may_be_unreported = (
        maturity_state == "unknown" and main_verdict["diagnosis"] == "level_changed" and has_fewer_defaults
    )
    review_fields = {
        "cause": _derive_cause(review, main_verdict),
        "action": "investigate" if may_be_unreported else _derive_action(review, main_verdict, thresholds),
        "may_have_unreported_defaults": may_be_unreported,
    }
    return [verdict | review_fields | _derive_status(review, main_verdict) for verdict in verdicts]


def _derive_status(review: Document, verdict: Document) -> Document:
    """Format 1 ran no validation tests, so a lender's score cannot be green."""
    is_temporal, status = verdict["context"] == "temporal", "not_assessable"
    if is_temporal and (verdict["status"] == "adverse" or verdict["is_miscalibrated"]):
        status = "red"
    elif is_temporal and verdict["status"] == "benign":
        status = "green"
    sources = {"diagnosis": status}
    if is_temporal and review["score"]:
        sources["missing_tests"] = "not_assessable"
        status = "red" if status == "red" else "not_assessable"
    return {"model_status": status, "status_sources": sources}


def _derive_cause(review: Document, verdict: Document) -> str:
    conditions = {
        "no_comparison": verdict["context"] is None,
        "population_shift": verdict["conclusion"] == "population_check",
        "suspected_leak": review["suspects"],
        "association_change": verdict["diagnosis"] == "relationships_changed",
        "score_scale": verdict["diagnosis"] == "scale_changed" and review["score"],
        "discrimination_loss": verdict["diagnosis"] == "ranking_degraded",
        "default_rate_change": review["waterfall"],
    }
    return next((cause for cause, holds in conditions.items() if holds), "unknown")


def _derive_action(review: Document, verdict: Document, thresholds: Document) -> str:
    if verdict["context"] is None:
        return "monitor"
    if verdict["conclusion"] == "population_check" and (population := review["population"]):
        has_shift = any(shift["triage"] in ("new_shift", "known_fragile") for shift in population["features"])
        psi_limit = max(thresholds["psi_large"], population["score"]["critical"])
        return "investigate" if has_shift or population["score"]["index"] >= psi_limit else "monitor"
    if review["suspects"]:
        return "investigate"
    rules = review["audit"]["evaluation"]["rules"]
    fired = {rule["rule"] for rule in rules if rule["context"] == verdict["context"] and rule["fired"]}
    method = review["recalibration"] and review["recalibration"]["recommended"]
    if verdict["diagnosis"] in RANKING_FAULTS:
        return "retrain" if "D" in fired or method == "retrain" else "investigate"
    if (
        verdict["diagnosis"] in ("scale_changed", "level_changed")
        or verdict["is_miscalibrated"]
        or "B" in fired
    ):
        if method == "retrain":
            return "retrain"
        return "investigate" if review["recalibration"] and method in (None, "none") else "recalibrate"
    return "monitor"
