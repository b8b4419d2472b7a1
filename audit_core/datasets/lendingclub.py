"""LendingClub's feature groups, derived features and public data set."""

from pathlib import Path

import numpy as np
import pandas as pd
lazy import pooch

from audit_core.errors import ErrorCode, InputError
from audit_core.loans.schema import normalize_name

DATASET_NAME = "LC_loans_granting_model_dataset.csv"
DATASET_URL = f"https://zenodo.org/records/11295916/files/{DATASET_NAME}?download=1"
DATASET_SHA256 = "207d65b2712f775a91404496ab27c786ac0da6b0f977f849e6d5d8149e925acc"
DATASET_CREDIT = "Ariza-Garzón et al. (2024), doi:10.5281/zenodo.11295916"

# Theme -> column -> (name in words, formula). Raw fields have no formula.
FEATURE_GROUPS: dict[str, dict[str, tuple[str, str | None]]] = {
    "Credit seeking": {
        "inq_last_6mths": ("Inquiries, 6 months", None),
        "inq_last_12m": ("Inquiries, 12 months", None),
        "mths_since_recent_inq": ("Months since an inquiry", None),
        "open_rv_12m": ("New revolving accounts", None),
        "open_il_12m": ("New instalment accounts", None),
        "num_tl_op_past_12m": ("Accounts opened, 12 months", None),
        "acc_open_past_24mths": ("Accounts opened, 24 months", None),
        "recent_inquiry_share": ("Recent share of inquiries", "inq_last_6mths / inq_last_12m"),
        "inquiries_per_new_account": ("Inquiries per new account", "inq_last_12m / num_tl_op_past_12m"),
        "new_account_share": ("Share of accounts that are new", "acc_open_past_24mths / total_acc"),
    },
    "Utilisation": {
        "revol_util": ("Revolving utilisation", None),
        "bc_util": ("Card utilisation", None),
        "il_util": ("Instalment utilisation", None),
        "all_util": ("Overall utilisation", None),
        "percent_bc_gt_75": ("Cards over 75% used", None),
        "revol_bal": ("Revolving balance", None),
        "card_headroom": ("Card headroom", "bc_open_to_buy / total_bc_limit"),
        "revolving_balance_share": ("Revolving share of balance", "revol_bal / tot_cur_bal"),
        "instalment_balance_share": ("Instalment share of balance", "total_bal_il / tot_cur_bal"),
        "utilisation_gap": ("Overall less card utilisation", "all_util - bc_util"),
    },
    "Payment discipline": {
        "delinq_2yrs": ("Delinquencies, 2 years", None),
        "acc_now_delinq": ("Accounts past due", None),
        "delinq_amnt": ("Amount past due", None),
        "num_accts_ever_120_pd": ("Accounts ever 120 days late", None),
        "pub_rec": ("Public records", None),
        "pub_rec_bankruptcies": ("Bankruptcies", None),
        "tax_liens": ("Tax liens", None),
        "collections_12_mths_ex_med": ("Collections, 12 months", None),
        "mths_since_last_delinq": ("Months since a delinquency", None),
        "mths_since_last_record": ("Months since a public record", None),
        "mths_since_last_major_derog": ("Months since a major derogatory", None),
        "pct_tl_nvr_dlq": ("Accounts never late", None),
        "delinquencies_per_account": ("Delinquencies per open account", "delinq_2yrs / open_acc"),
        "clean_record": ("Clean record", "0 ** (delinq_2yrs + pub_rec)"),
    },
    "Account lifecycle": {
        "mo_sin_old_rev_tl_op": ("Age of oldest account", None),
        "mo_sin_rcnt_tl": ("Age of newest account", None),
        "open_acc": ("Open accounts", None),
        "total_acc": ("All accounts", None),
        "num_il_tl": ("Instalment accounts", None),
        "num_rev_accts": ("Revolving accounts", None),
        "num_bc_tl": ("Card accounts", None),
        "mort_acc": ("Mortgage accounts", None),
        "account_age_gap": ("Oldest less newest account age", "mo_sin_old_rev_tl_op - mo_sin_rcnt_tl"),
        "active_revolving_share": ("Active share of revolving accounts", "num_actv_rev_tl / num_rev_accts"),
        "active_card_share": ("Active share of cards", "num_actv_bc_tl / num_bc_tl"),
        "has_mortgage": ("Has a mortgage", "1 - 0 ** mort_acc"),
    },
    "Capacity": {
        "dti": ("Debt-to-income ratio", None),
        "annual_inc": ("Annual income", None),
        "avg_cur_bal": ("Average balance", None),
        "tot_coll_amt": ("Amount ever in collection", None),
        "balance_to_income": ("Total balance over income", "tot_cur_bal / annual_inc"),
        "revolving_to_income": ("Revolving balance over income", "revol_bal / annual_inc"),
        "limit_to_income": ("Credit limit over income", "tot_hi_cred_lim / annual_inc"),
        "instalments_to_income": ("Yearly instalments over income", "12 * installment / annual_inc"),
        "instalment_limit_used": (
            "Instalment balance over limit",
            "total_bal_il / total_il_high_credit_limit",
        ),
    },
    "Loan": {
        "loan_amnt": ("Loan amount", None),
        "loan_to_income": ("Loan over income", "loan_amnt / annual_inc"),
        "loan_to_revolving_limit": ("Loan over revolving limit", "loan_amnt / total_rev_hi_lim"),
        "loan_to_total_limit": ("Loan over total limit", "loan_amnt / tot_hi_cred_lim"),
        "years_employed": ("Years employed", "emp_length"),
        "fico_mid": ("FICO midpoint", "(fico_range_low + fico_range_high) / 2"),
    },
}


def derive_features(features: pd.DataFrame) -> pd.DataFrame:
    """Return the derived features whose inputs are columns of `features`. Missing values propagate."""
    inputs = features.rename(columns=normalize_name)
    derived = pd.DataFrame(index=features.index)
    if not {"loan_amnt", "annual_inc", "dti"} <= set(inputs.columns):
        return derived
    numeric_features = inputs.select_dtypes("number")
    if "emp_length" in inputs and "emp_length" not in numeric_features:
        levels = inputs["emp_length"].cat.categories
        years = pd.to_numeric(levels.str.extract(r"(\d+)", expand=False)) - levels.str.startswith("<")
        numeric_features = numeric_features.assign(
            emp_length=np.r_[years, np.nan][inputs["emp_length"].cat.codes]
        )
    for group in FEATURE_GROUPS.values():
        for name, (_, formula) in group.items():
            if (
                formula
                and name not in inputs
                and set(compile(formula, name, "eval").co_names) <= set(numeric_features)
            ):
                values = numeric_features.eval(formula).replace([np.inf, -np.inf], np.nan)
                if values.nunique() > 1:
                    derived[name] = values
    return derived


def fetch_dataset(output_directory: Path, url: str) -> Path:
    """Download the audit paper's data set from `url` into `output_directory`, and return its path.

    An existing copy with the expected checksum is reused.

    Raises
    ------
    InputError
        If the download fails or its SHA-256 checksum differs.
    """
    pooch.get_logger().setLevel("WARNING")
    try:
        return Path(
            pooch.retrieve(url, f"sha256:{DATASET_SHA256}", DATASET_NAME, output_directory, progressbar=True)
        )
    except OSError as error:
        raise InputError(
            f"The download from {url} failed: {error}", code=ErrorCode.DOWNLOAD_FAILED, url=url
        ) from error
    except ValueError as error:
        raise InputError(
            f"The file from {url} does not match the data set's SHA-256 checksum. Nothing was kept.",
            code=ErrorCode.DOWNLOAD_FAILED,
            url=url,
        ) from error
