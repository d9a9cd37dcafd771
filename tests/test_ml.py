"""The operators of ai.onnx.ml, against ONNX Runtime."""

import numpy as np
import onnx
import pytest
import skl2onnx
from onnx import numpy_helper
from sklearn import ensemble, linear_model, neural_network, pipeline, preprocessing, svm, tree

import nnkiln
import suite
import tools
from graphs import Graph, assert_close, run_ort

ML = {"domain": "ai.onnx.ml"}
TRANSFORMS = ["NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO", "PROBIT"]
MODES = ["LEQ", "LT", "GTE", "GT", "EQ", "NEQ"]
NAMES = ["ant", "bee", "cat", "dog"]


def plain(value, names):
    """Strings as positions in `names`, and ZipMap's dictionaries as rows."""
    if isinstance(value, list):
        return np.array([list(row.values()) for row in value], np.float32)
    if value.dtype.kind in "OU":
        return np.vectorize(names.index, otypes=[np.int64])(value)
    return value


def compare(model, feed, names=NAMES):
    actual = nnkiln.InferenceSession(model).run(None, feed)
    expected = run_ort(model, feed)
    assert_close([plain(y, names) for y in actual], [plain(y, names) for y in expected])


def check(g, outputs, version=1, names=NAMES):
    model = g.output(*([outputs] if isinstance(outputs, str) else outputs)).model()
    model.opset_import[1].version = version
    compare(model.SerializeToString(), g.feed, names)


def batch(g, value):
    return g.input(value=value, declared=["n", *value.shape[1:]])


def awkward_samples(g, dtype=np.float32):
    """Values that often equal a threshold, or are missing or infinite."""
    values = [-np.inf, -1, -0.5, 0, 0.1, 0.5, 1, 2, np.inf, np.nan]
    return batch(g, g.random.choice(values, (300, 4)).astype(dtype))


def random_trees(g, prefix, targets, low=-1.0):
    """Trees of depths from 0 to 5, where `targets(tree)` lists what a leaf votes for."""
    nodes, votes = [], []

    def grow(index, number, depth):
        mode = f"BRANCH_{g.random.choice(MODES)}" if depth else "LEAF"
        threshold = float(g.random.choice([-1, 0, 0.1, 0.5, 1]))
        feature, missing = int(g.random.integers(4)), int(g.random.integers(2))
        yes, no = (2 * number + 1, 2 * number + 2) if depth else (0, 0)
        nodes.append((index, number, mode, feature, threshold, yes, no, missing))
        if depth:
            grow(index, yes, depth - 1)
            grow(index, no, int(g.random.integers(depth)))
        else:
            votes.extend((index, number, t, g.random.uniform(low, 1) / 7) for t in targets(index))

    for index, depth in enumerate([2, 5, 0, 3, 5, 1]):
        grow(index, 0, depth)
    fields = "treeids nodeids modes featureids values truenodeids falsenodeids"
    names = [f"nodes_{field}" for field in [*fields.split(), "missing_value_tracks_true"]]
    names += [f"{prefix}_{field}" for field in ("treeids", "nodeids", "ids", "weights")]
    columns = [*zip(*nodes, strict=True), *zip(*votes, strict=True)]
    return dict(zip(names, columns, strict=True)) | ML


@pytest.mark.parametrize("aggregate", ["SUM", "AVERAGE", "MIN", "MAX"])
@pytest.mark.parametrize("targets", [lambda i: [i % 2], lambda i: [0, 1, 2]])
def test_tree_regressor(aggregate, targets):
    g = Graph()
    trees = random_trees(g, "target", targets) | {"base_values": [1.0, 2.0, 0.0]}
    x = awkward_samples(g)
    check(g, g.TreeEnsembleRegressor(x, n_targets=3, aggregate_function=aggregate, **trees))


@pytest.mark.parametrize("transform", TRANSFORMS)
@pytest.mark.parametrize("count", [1, 3])
def test_post_transforms(transform, count):
    g = Graph()
    trees = random_trees(g, "target", lambda i: range(min(count, 2)), low=0)
    trees |= {"n_targets": count, "post_transform": transform, "aggregate_function": "MAX"}
    check(g, g.TreeEnsembleRegressor(awkward_samples(g), **trees))


def test_trees_of_doubles():
    g = Graph()
    trees = random_trees(g, "target", lambda i: [0]) | {"base_values": [0.5]}
    for name in ("nodes_values", "target_weights", "base_values"):
        trees[f"{name}_as_tensor"] = numpy_helper.from_array(np.array(trees.pop(name)))
    check(g, g.TreeEnsembleRegressor(awkward_samples(g, np.float64), n_targets=1, **trees), 3)


@pytest.mark.parametrize("transform", ["NONE", "LOGISTIC", "SOFTMAX"])
@pytest.mark.parametrize("low", [0, -1])
@pytest.mark.parametrize(("voted", "base"), [(0, {}), (0, {"base_values": [0.1]}), (1, {})])
def test_binary_tree_classifier(transform, base, low, voted):
    g = Graph()
    trees = random_trees(g, "class", lambda i: [voted], low) | base
    trees |= {"post_transform": transform, "classlabels_strings": NAMES[:2]}
    check(g, g.TreeEnsembleClassifier(awkward_samples(g), outputs=2, **trees))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_tree_ensemble_with_sets(dtype):
    def tensor(values, element=dtype):
        return numpy_helper.from_array(np.array(values, element))

    g = Graph()
    y = g.TreeEnsemble(
        awkward_samples(g, dtype),
        n_targets=2,
        tree_roots=[0, 2],
        nodes_modes=tensor([6, 1, 6], np.uint8),
        nodes_featureids=[0, 1, 3],
        nodes_splits=tensor([0, 0.5, 0]),
        membership_values=tensor([2, 7, 0, np.nan, 1, np.nan]),
        nodes_missing_value_tracks_true=[1, 0, 0],
        nodes_truenodeids=[1, 0, 3],
        nodes_trueleafs=[0, 1, 1],
        nodes_falsenodeids=[2, 1, 4],
        nodes_falseleafs=[1, 1, 1],
        leaf_targetids=[0, 1, 0, 1, 0],
        leaf_weights=tensor([1, 2, 4, 8, 16]),
        **ML,
    )
    check(g, y, 5)


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("nodes_truenodeids", 0, "cycle"),
        ("nodes_truenodeids", 99, "has no node 99"),
        ("nodes_nodeids", 1, "two nodes"),
        ("nodes_featureids", 4, "number of features"),
        ("nodes_featureids", -1, "feature is out of range"),
        ("target_ids", 1, "target is out of range"),
    ],
)
def test_bad_trees_are_refused(name, value, message):
    g = Graph()
    trees = random_trees(g, "target", lambda i: [0])
    trees[name] = [value, *trees[name][1:]]
    with pytest.raises(nnkiln.Error, match=message):
        g.output(g.TreeEnsembleRegressor(g.input(2, 4), n_targets=1, **trees)).run()


def exported(estimator, labels, spread=1):
    random = np.random.default_rng(0)
    x = random.standard_normal((160, 5)).astype(np.float32)
    y = x[:, 0] + x[:, 1] * x[:, 2]
    if labels:
        y = np.array(labels)[np.argsort(np.argsort(y)) * len(labels) // len(y)]
    x *= spread
    model = skl2onnx.to_onnx(
        estimator.fit(x[:100], y[:100]), x[:1], target_opset={"": 19, ML["domain"]: 3}
    )
    return model.SerializeToString(), {"X": x}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("labels", [[3, 7], NAMES[:2], [5, 10, 20], NAMES])
@pytest.mark.parametrize(
    "estimator",
    [
        tree.DecisionTreeClassifier(random_state=0),
        ensemble.RandomForestClassifier(7, random_state=0),
        ensemble.GradientBoostingClassifier(n_estimators=5, random_state=0),
        pipeline.make_pipeline(preprocessing.StandardScaler(), linear_model.LogisticRegression()),
        svm.LinearSVC(random_state=0),
        svm.SVC(kernel="poly", coef0=1),
        svm.SVC(probability=True, random_state=0),
    ],
    ids=lambda estimator: type(estimator).__name__,
)
def test_exported_classifiers(estimator, labels):
    compare(*exported(estimator, labels))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("estimator", "labels", "spread"),
    [
        (ensemble.ExtraTreesRegressor(5, random_state=0), None, 1),
        (linear_model.Ridge(), None, 1),
        (svm.SVR(kernel="linear"), None, 1),
        (svm.SVR(kernel="sigmoid"), None, 1),
        (svm.SVR(gamma=1), None, 1000),
        (svm.OneClassSVM(), None, 1),
        (neural_network.MLPClassifier(4, max_iter=5, random_state=0), [5, 10, 20], 1),
    ],
)
def test_other_exports(estimator, labels, spread):
    compare(*exported(estimator, labels, spread))


@pytest.mark.parametrize("name", ["sklearn-trees/treecl", "sklearn-logreg/logreg_multi"])
def test_published_models(name):
    model = onnx.load(tools.need_file(suite.MODELS / f"{name}.onnx"))
    port = model.graph.input[0]
    shape = [dim.dim_value or 50 for dim in port.type.tensor_type.shape.dim]
    compare(model.SerializeToString(), {port.name: Graph().normal(*shape, scale=3)})


@pytest.mark.parametrize("transform", ["NONE", "LOGISTIC"])
def test_linear_models_with_one_score(transform):
    g = Graph()
    x, common = batch(g, g.normal(9, 3)), ML | {"post_transform": transform}
    common["coefficients"] = [1.0, -2.0, 0.5]
    outputs = g.LinearClassifier(x, outputs=2, intercepts=[0.1], classlabels_ints=[4, 9], **common)
    outputs.append(g.LinearRegressor(x, targets=1, **common))
    outputs.append(
        g.SVMRegressor(x, rho=[0.5], n_supports=0, one_class=1, kernel_params=[0.0] * 3, **common)
    )
    check(g, outputs)


def test_preprocessing():
    g = Graph()
    values = g.normal(6, 3)
    values[0], values[1] = 0, -abs(values[1])
    x, counts = batch(g, values), batch(g, g.random.integers(4, size=(6, 3)))
    gaps = batch(g, np.where(values > 0, np.nan, values))
    outputs = [g.Normalizer(x, norm=norm, **ML) for norm in ("MAX", "L1", "L2")]
    outputs += [
        g.Scaler(counts, offset=[1.0], scale=[0.5], **ML),
        g.Binarizer(x, threshold=0.2, **ML),
        g.Imputer(gaps, imputed_value_floats=[1.0, 2.0, 3.0], replaced_value_float=np.nan, **ML),
        g.Imputer(x, imputed_value_floats=[7.0], **ML),
        g.Imputer(counts, imputed_value_int64s=[9], replaced_value_int64=2, **ML),
        g.ArrayFeatureExtractor(x, [2, 0], **ML),
        g.ArrayFeatureExtractor([1.5, 2.5, 3.5, 4.5], counts, **ML),
        g.FeatureVectorizer(x, x, inputdimensions=[2, 5], **ML),
        g.OneHotEncoder(counts, cats_int64s=[3, 0, 1], **ML),
    ]
    check(g, outputs)


def test_label_encoders():
    g = Graph()
    x, reals = batch(g, np.arange(-2, 298)), awkward_samples(g)
    keys = g.random.permutation(37)[:21].tolist()
    strings = g.CategoryMapper(
        x, cats_int64s=[7, 1, 4], cats_strings=NAMES[:3], default_string="dog", **ML
    )
    outputs = [
        strings,
        g.CategoryMapper(strings, cats_int64s=[5, 6], cats_strings=["cat", "ant"], **ML),
        g.OneHotEncoder(strings, cats_strings=["dog", "bee"], **ML),
        g.LabelEncoder(strings, keys_strings=["bee"], values_floats=[2.5], default_float=1.0, **ML),
        g.LabelEncoder(x, keys_int64s=keys, values_int64s=range(21), default_int64=-7, **ML),
        g.LabelEncoder(reals, keys_floats=[2, np.nan, -1, 0.1], values_int64s=[1, 2, 3, 4], **ML),
    ]
    check(g, outputs, 4)


def test_unknown_category_can_be_an_error():
    g = Graph()
    g.output(g.OneHotEncoder(g.input(value=[1, 2]), cats_int64s=[1, 3], zeros=0, **ML))
    with pytest.raises(nnkiln.Error, match="index"):
        g.run()
