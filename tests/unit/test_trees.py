"""The histogram trees, against scikit-learn, shap and a plain traversal."""

import numpy as np
import pytest
import shap
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import log_loss
from sklearn.model_selection import train_test_split
from sklearn.tree import DecisionTreeClassifier

from audit_core.modeling.splits import split_stratified
from audit_core.modeling.trees.attribution import compute_tree_shap
from audit_core.modeling.trees.boosting import MAX_SPLIT_ROW_COUNT, BoostingSettings, fit_boosted_trees
from audit_core.modeling.trees.ensemble import BIN_COUNT, NO_SPLIT, Trees, bin_features
from audit_core.modeling.trees.forest import fit_forest

SETTINGS = BoostingSettings(round_count=25, depth=4, learning_rate=0.2, min_leaf_size=30)


def generate_sample(row_count, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(row_count, 4)).astype(np.float32)
    log_odds = -1.5 + x[:, 0] + x[:, 1] * x[:, 2]
    return x, (rng.random(row_count) < expit(log_odds)).astype(np.int8)


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(1, 7), st.integers(1, 5), st.integers(1, 200), st.integers(0, 99))
def test_leaves_equal_a_row_by_row_traversal(depth, tree_count, row_count, seed):
    rng, shape = np.random.default_rng(seed), (2**depth - 1, tree_count)
    trees = Trees(rng.integers(3, size=shape), rng.integers(NO_SPLIT + 1, size=shape))
    bins = rng.integers(BIN_COUNT, size=(3, row_count), dtype=np.uint8)
    expected = np.zeros((tree_count, row_count), dtype=int)
    for tree, row in np.ndindex(expected.shape):
        for level in range(depth):
            node = 2**level - 1 + expected[tree, row]
            if bins[trees.features[node, tree], row] > trees.thresholds[node, tree]:
                expected[tree, row] += 2**level
    np.testing.assert_array_equal(trees.find_leaves(bins), expected)


@pytest.mark.parametrize("is_weighted", [False, True])
def test_a_forest_tree_on_one_feature_equals_scikit_learns(is_weighted):
    x, label = generate_sample(2000)
    bins, _ = bin_features(x[:, :1], x[:, :1])
    weights = np.where(label, 1.0, 3.0) if is_weighted else None
    trees, rates = fit_forest(
        bins, label, np.arange(2000)[None], min_leaf_size=90, rng=np.random.default_rng(0), weights=weights
    )
    expected = DecisionTreeClassifier(max_depth=trees.depth, min_weight_fraction_leaf=90 / 2000)
    expected.fit(bins.T, label, sample_weight=weights)
    np.testing.assert_allclose(
        trees.sum_leaf_values(rates, bins), expected.predict_proba(bins.T)[:, 1], atol=1e-6
    )


@pytest.mark.parametrize("row_count", [MAX_SPLIT_ROW_COUNT // 2, MAX_SPLIT_ROW_COUNT * 3])
def test_boosting_predicts_as_well_as_scikit_learn(row_count):
    (x, label), (test, test_label) = generate_sample(row_count), generate_sample(20_000, seed=1)
    bins, test_bins = bin_features(x, test)
    (model,) = fit_boosted_trees(bins, label, np.ones((1, row_count)), SETTINGS, 0)
    expected = HistGradientBoostingClassifier(
        max_iter=25, max_depth=4, learning_rate=0.2, min_samples_leaf=30, early_stopping=False
    ).fit(x, label)
    assert log_loss(test_label, expit(model.predict_log_odds(test_bins))) == pytest.approx(
        log_loss(test_label, expected.predict_proba(test)), rel=0.02
    )


def test_a_row_of_zero_weight_has_no_effect_on_its_model():
    x, label = generate_sample(1500)
    bins, _ = bin_features(x, x)
    weights = np.vstack([np.ones(1500), np.arange(1500) < 1000])
    flipped_label = np.r_[label[:1000], 1 - label[1000:]]
    (full, held_out), (flipped_full, flipped_held_out) = (
        [model.predict_log_odds(bins) for model in fit_boosted_trees(bins, labels, weights, SETTINGS, 0)]
        for labels in (label, flipped_label)
    )
    np.testing.assert_array_equal(held_out, flipped_held_out)
    assert np.abs(full - flipped_full).mean() > 0.1


def test_constant_features_give_the_base_rate():
    label = (np.arange(200) % 4 == 0).astype(np.int8)
    bins, _ = bin_features(np.ones((200, 2)), np.ones((1, 2)))
    (model,) = fit_boosted_trees(bins, label, np.ones((1, 200)), SETTINGS, 0)
    np.testing.assert_allclose(expit(model.predict_log_odds(bins)), 0.25, atol=1e-5)


def convert_to_shap_tree(trees, index, values, covers):
    nodes = []

    def add_node(level, position):
        row = len(nodes)
        if level == trees.depth:
            nodes.append([-1, -1, -1, 0, values[position], covers[position]])
            return row
        heap_index = 2**level - 1 + position
        if trees.thresholds[heap_index, index] == NO_SPLIT:
            return add_node(level + 1, position)
        nodes.append(None)
        left, right = add_node(level + 1, position), add_node(level + 1, position + 2**level)
        cover = nodes[left][5] + nodes[right][5]
        value = (nodes[left][4] * nodes[left][5] + nodes[right][4] * nodes[right][5]) / cover
        split = trees.features[heap_index, index], trees.thresholds[heap_index, index] + 0.5
        nodes[row] = [left, right, *split, value, cover]
        return row

    add_node(0, 0)
    left, right, features, thresholds, node_values, node_covers = np.array(nodes, dtype=float).T
    return {
        "children_left": left.astype(int),
        "children_right": right.astype(int),
        "children_default": left.astype(int),
        "features": features.astype(int),
        "thresholds": thresholds.copy(),
        "values": node_values[:, None].copy(),
        "node_sample_weight": node_covers.copy(),
    }


def test_tree_shap_equals_the_shap_library():
    x, label = generate_sample(1500)
    bins, explained = bin_features(x, x[:50])
    weights = np.random.default_rng(0).integers(1, 4, size=1500).astype(float)
    (model,) = fit_boosted_trees(bins, label, weights[None], SETTINGS, 0)
    covers = [np.bincount(leaves, weights, 16) for leaves in model.trees.find_leaves(bins)]
    shap_trees = [convert_to_shap_tree(model.trees, i, model.values[i], covers[i]) for i in range(25)]
    explainer = shap.TreeExplainer({"trees": shap_trees, "base_offset": model.intercept})
    values, base_value = compute_tree_shap(model, explained, bins, weights)
    np.testing.assert_allclose(values, explainer.shap_values(explained.T.astype(float)), atol=1e-5)
    assert base_value == pytest.approx(float(np.ravel(explainer.expected_value)[0]), abs=1e-5)


@settings(max_examples=150, deadline=None, derandomize=True)
@given(st.integers(5, 60), st.integers(5, 60), st.sampled_from([0.2, 0.5]))
def test_the_stratified_split_equals_scikit_learns(repaid_count, default_count, test_share):
    label = np.random.default_rng(0).permutation(np.repeat([0, 1], [repaid_count, default_count]))
    expected = train_test_split(np.arange(len(label)), test_size=test_share, random_state=0, stratify=label)
    assert [list(rows) for rows in split_stratified(label, test_share)] == [list(rows) for rows in expected]
