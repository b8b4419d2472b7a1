"""Regenerate the sample files: `python -m data.generate`."""

from pathlib import Path

from audit_core import Drift, HistoryDrift, generate_history, generate_loans

OUTPUT_DIRECTORY = Path(__file__).parent
DRIFT = {2022: Drift(rate_factor=1.5), 2023: Drift(fico_shift=-0.5, reversed_feature="dti_n")}
# The last twelve origination months, whose outcome windows are incomplete.
HISTORY_DRIFT = HistoryDrift("2023-07", entry_factor=1.8)


def write_labelled_samples(directory: Path) -> None:
    """Write the loans of 2021 and 2022, and those of 2023 with and without outcomes, to `directory`."""
    loans = generate_loans({2021: 5000, 2022: 5000, 2023: 3000}, drift=DRIFT, score=True).drop(
        columns="zip_code"
    )
    earlier_vintages, latest_vintage = loans[:10_000], loans[10_000:]
    earlier_vintages.to_csv(directory / "loans_2021_2022.csv", index=False)
    latest_vintage.drop(columns="Default").to_csv(directory / "loans_2023_no_outcomes.csv", index=False)
    # As a European spreadsheet would save it, with a title above and a total below.
    table = latest_vintage.to_csv(index=False, sep=";", decimal=",")
    text = f"Synthetic loans of 2023\n\n{table}\nTotal: {len(latest_vintage)} loans\n"
    (directory / "loans_2023_with_outcomes.csv").write_text(text)


def write_performance_samples(directory: Path) -> None:
    """Write unlabelled loans, their performance up to June 2024, and July's snapshot to `directory`."""
    generated = generate_history(
        "2022-01", "2024-07", last_month="2024-06", loans_per_month=400, drift=HISTORY_DRIFT
    )
    generated.loans.to_csv(directory / "loans_2022_2024.csv", index=False)
    performance = generated.performance
    is_july = performance["period"] == "2024-07"
    # As CSV it would be several times larger.
    performance[~is_july].to_parquet(
        directory / "performance_to_2024_06.parquet", index=False, compression="zstd"
    )
    performance[is_july].to_csv(directory / "performance_2024_07.csv", index=False)


if __name__ == "__main__":
    write_labelled_samples(OUTPUT_DIRECTORY)
    write_performance_samples(OUTPUT_DIRECTORY)
