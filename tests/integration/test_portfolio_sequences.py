"""Random sequences of add, withdraw, delete and interrupt, compared with a model of the portfolio."""

import os
import random
import shutil
from contextlib import contextmanager, suppress
from itertools import count, product

import numpy as np
import pandas as pd
import pytest

from audit_core import InputError, generate_loans
from audit_core.ingestion.sources import LoanFile
from audit_core.runs.jobs import delete_portfolio
from audit_core.runs.planning import plan_run
from audit_core.runs.portfolios import withdraw_file
from audit_core.runs.preparation import RunRequest, prepare_run
from audit_core.storage.database import Database
from audit_core.storage.workspace import Workspace

PORTFOLIO_NAME = "Retail"
LOANS = generate_loans({2013: 400, 2014: 400, 2015: 400})[["id", "issue_d", "revenue", "fico_n", "Default"]]
VINTAGES = {"2013": LOANS[:400], "2014": LOANS[400:800], "2015": LOANS[800:]}
# For each file, whether it has the outcomes of each vintage that it lists. 2013 is every run's source.
CONTENTS = {
    f"{first}_{second}.csv": {"2013": True}
    | {year: state == "known" for year, state in (("2014", first), ("2015", second)) if state != "absent"}
    for first, second in product(("known", "blank"), ("known", "blank", "absent"))
}


def build_file(name):
    parts = [
        VINTAGES[year] if is_known else VINTAGES[year].assign(Default=np.nan)
        for year, is_known in CONTENTS[name].items()
    ]
    return LoanFile(name, pd.concat(parts).to_csv(index=False).encode())


FILES = {name: build_file(name) for name in CONTENTS}
SEQUENCE_COUNT, STEP_COUNT = 3, 22


def merge_contents(names):
    """The model: the newest file that lists a vintage decides whether its outcomes are known."""
    return {year: is_known for name in names for year, is_known in CONTENTS[name].items()}


def get_known_vintages(*names):
    return {year for year, is_known in merge_contents(names).items() if is_known}


def is_overwritten(name, names):
    """Whether `name` is the newest file with the outcomes of a vintage whose outcomes are unknown."""
    later = names[names.index(name) + 1 :]
    restated = set().union(*map(get_known_vintages, later))
    return bool(get_known_vintages(name) - restated - get_known_vintages(*names))


@contextmanager
def interrupt_at(step_index):
    """Raise KeyboardInterrupt at one storage step: a file sync, a removal, or either side of a commit."""
    steps, open_transaction = count(), Database.open_transaction

    def check_interrupt():
        if next(steps) == step_index:
            raise KeyboardInterrupt

    def wrap_function(function):
        def call_or_interrupt(*arguments, **options):
            check_interrupt()
            return function(*arguments, **options)

        return call_or_interrupt

    @contextmanager
    def open_interruptible_transaction(database):
        with open_transaction(database) as connection:
            yield connection
            check_interrupt()
        check_interrupt()

    with pytest.MonkeyPatch.context() as patch, suppress(KeyboardInterrupt):
        patch.setattr(Database, "open_transaction", open_interruptible_transaction)
        patch.setattr(os, "fsync", wrap_function(os.fsync))
        patch.setattr(shutil, "rmtree", wrap_function(shutil.rmtree))
        yield


class PortfolioModel:
    """Applies each operation to a workspace and to `file_names`, and records which transitions occurred."""

    def __init__(self, directory):
        self.directory = directory
        self.workspace = Workspace(directory)
        self.file_names = []
        self.transitions = set()

    def get_portfolio(self):
        return self.workspace.load_snapshot().find_portfolio(PORTFOLIO_NAME)

    def apply_change(self, operation, change, expected, step_index):
        """A change is atomic: only an interrupted one may leave the portfolio as it was."""
        allowed, is_interrupted = [expected, self.file_names], True
        with interrupt_at(step_index):
            change()
            allowed, is_interrupted = [expected], False
        self.transitions.add(f"interrupted {operation}" if is_interrupted else operation)
        self.workspace = Workspace(self.directory)
        portfolio = self.get_portfolio()
        self.file_names = [file.name for file in portfolio.files] if portfolio else []
        assert self.file_names in allowed

    def apply_random_operation(self, rng):
        step_index = rng.choice([None, None, rng.randrange(3)])
        (operation,) = rng.choices(["add", "withdraw", "delete"], weights=[6, 2, 1])
        if operation == "withdraw" and len(self.file_names) > 1:
            self.withdraw_file(rng.choice(self.file_names), step_index)
        elif operation == "delete" and self.file_names:
            self.delete_portfolio(step_index)
        else:
            self.add_file(rng.choice(list(FILES)), rng.random() < 0.5, step_index)

    def add_file(self, name, accept_data_loss, step_index):
        request = RunRequest(
            "audit", [FILES[name]], portfolio=PORTFOLIO_NAME, accept_data_loss=accept_data_loss
        )
        expected = self.file_names
        if name not in expected or is_overwritten(name, expected):
            expected = [*(other for other in expected if other != name), name]
        if get_known_vintages(*self.file_names) - get_known_vintages(*expected) and not accept_data_loss:
            with pytest.raises(InputError, match="would erase the known outcome"):
                plan_run(self.workspace, request)
            self.transitions.add("refuse")
        else:
            operation = (
                "add"
                if name not in self.file_names
                else "repeat"
                if expected == self.file_names
                else "restore"
            )
            self.apply_change(operation, lambda: plan_run(self.workspace, request), expected, step_index)

    def withdraw_file(self, name, step_index):
        arguments = self.workspace, self.get_portfolio().id, FILES[name].sha256
        expected = [other for other in self.file_names if other != name]
        self.apply_change("withdraw", lambda: withdraw_file(*arguments), expected, step_index)

    def delete_portfolio(self, step_index):
        portfolio_id = self.get_portfolio().id
        self.apply_change("delete", lambda: delete_portfolio(self.workspace, portfolio_id), [], step_index)

    def check_outcomes(self):
        if not self.file_names:
            return
        summary = prepare_run(
            self.workspace, RunRequest("audit", [], portfolio=PORTFOLIO_NAME)
        ).ingestion.summary
        assert {
            year: (counts.loans, counts.labelled, counts.defaults)
            for year, counts in summary.vintages.items()
        } == {
            year: (400, 400, VINTAGES[year]["Default"].sum()) if is_known else (400, 0, 0)
            for year, is_known in merge_contents(self.file_names).items()
        }

    def check_stored_files(self):
        """Each run of an existing portfolio keeps its inputs, withdrawn or not."""
        snapshot = self.workspace.load_snapshot()
        manifests = [run.manifest for run in snapshot.runs.values()]
        for manifest in (candidate for candidate in manifests if candidate.portfolio in snapshot.portfolios):
            for file in manifest.inputs:
                stored_copy = self.workspace.get_loan_file(manifest.portfolio, file).content
                assert stored_copy.read_bytes() == FILES[file.name].content


def test_no_sequence_loses_a_known_outcome_or_a_file(tmp_path):
    transitions = set()
    for seed in range(SEQUENCE_COUNT):
        rng, model = random.Random(seed), PortfolioModel(tmp_path / f"seed-{seed}")
        for _ in range(STEP_COUNT):
            model.apply_random_operation(rng)
            model.check_outcomes()
            model.check_stored_files()
        transitions |= model.transitions
    # The seeds must reach every kind of transition, or the invariants prove little.
    changes = {"add", "withdraw", "delete"}
    assert transitions >= {
        "refuse",
        "repeat",
        "restore",
        *changes,
        *(f"interrupted {name}" for name in changes),
    }
