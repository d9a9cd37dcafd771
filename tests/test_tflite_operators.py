"""Each TFLite operator on floats and plain integers, against TensorFlow's reference kernels."""

import numpy as np
import pytest

import nnkiln
from tflite_models import (
    RELU,
    RELU6,
    RELU_N1_TO_1,
    SAME,
    VALID,
    Node,
    Tensor,
    assert_same,
    chain,
    check,
    compare,
    feeds_for,
    ints,
    op,
    real,
    run,
    tensorflow,
    truth,
    whole,
    write,
)

X, IMAGE = real(2, 3, 4), real(2, 7, 6, 4)
POSITIVE = real(2, 3, 4, span=(0.1, 4))
INT64, COMPLEX = Tensor("int64"), Tensor("complex64")


def scalar(value):
    return real().holding(value)


def window(padding, down, across, **options):
    return {"padding": padding, "stride_h": down, "stride_w": across, **options}


def functions():
    for name in [
        "ABS",
        "CEIL",
        "COS",
        "ELU",
        "EXP",
        "FLOOR",
        "HARD_SWISH",
        "LOGISTIC",
        "NEG",
        "RELU",
        "RELU6",
        "RELU_0_TO_1",
    ]:
        yield op(name, [real(5, 9, span=(-8, 8))])
    for name in [
        "RELU_N1_TO_1",
        "ROUND",
        "SIGN",
        "SIN",
        "SQUARE",
        "TANH",
        "LOG_SOFTMAX",
        "ZEROS_LIKE",
    ]:
        yield op(name, [real(5, 9, span=(-3, 3))])
    for name in "LOG", "RSQRT", "SQRT":
        yield op(name, [POSITIVE])
    for name in "ABS", "NEG", "SIGN":
        yield op(name, [whole(20)])
    for approximate in False, True:
        yield op("GELU", [X], None, "Gelu", approximate=approximate)
    yield op("LEAKY_RELU", [X], None, "LeakyRelu", alpha=0.3)
    yield op("PRELU", [IMAGE, real(1, 1, 4).fixed()])
    yield op("SOFTMAX", [X], None, "Softmax", beta=0.7)
    yield op("L2_NORMALIZATION", [X], None, "L2Norm")
    options = {"radius": 2, "bias": 1.5, "alpha": 0.3, "beta": 0.6}
    yield op(
        "LOCAL_RESPONSE_NORMALIZATION",
        [real(1, 2, 3, 8)],
        None,
        "LocalResponseNormalization",
        **options,
    )
    yield op("FAKE_QUANT", [X], None, "FakeQuant", min=-1.1, max=0.9, num_bits=5)
    yield op("BUCKETIZE", [X], whole(), "Bucketize", boundaries=[-1, 0, 0.5])
    yield op("BUCKETIZE", [whole(30, span=(-3, 3))], whole(), "Bucketize", boundaries=[-1, 0, 2])
    for type in "int32", "int64", "bool", "float16", "float64":
        yield op("CAST", [real(9, span=(-3, 3))], Tensor(type))
    yield op("CAST", [whole(9, span=(0, 255))], Tensor("uint8"))
    yield op("DEQUANTIZE", [Tensor("float16", (9,))], real())
    yield op("BITCAST", [X], Tensor("uint32"))
    yield op("BITCAST", [X], Tensor("int8"))
    yield op("BITCAST", [Tensor("int16", (3, 4))], INT64)


def arithmetic():
    for name, activation in ("Add", RELU), ("Sub", RELU6), ("Mul", RELU_N1_TO_1), ("Div", 0):
        yield op(name.upper(), [X, real(3, 1)], None, name, fused_activation_function=activation)
        pair = [whole(2, 9), whole(9, span=(1, 9))]
        yield op(name.upper(), pair, None, name, fused_activation_function=activation)
    for name in ["MAXIMUM", "MINIMUM", "SQUARED_DIFFERENCE", "FLOOR_DIV", "FLOOR_MOD"]:
        yield op(name, [X, real(4)])
        yield op(name, [whole(9, 4), ints([3, -3, 7, -1])])
    for name in "ADD", "MAXIMUM", "MINIMUM", "MULTIPLY":
        yield op(f"STABLEHLO_{name}", [X, X.but()])
    yield op("ATAN2", [X, X.but()])
    corners = real().holding([0.0, -0.0, 1, -1, np.inf, -np.inf] * 6)
    yield op("ATAN2", [corners, real().holding(np.repeat([0.0, -0.0, 1, -1, np.inf, -np.inf], 6))])
    yield op("POW", [POSITIVE, real(4)])
    yield op("ADD_N", [X, X.but(), X.but()])
    for name in ["EQUAL", "NOT_EQUAL", "LESS", "LESS_EQUAL", "GREATER", "GREATER_EQUAL"]:
        yield op(name, [whole(5, 6, span=(0, 3)), whole(6, span=(0, 3))], truth())
        yield op(name, [X, X.but()], truth())
    yield op("LOGICAL_AND", [truth(4, 5), truth(5)])
    yield op("LOGICAL_OR", [truth(4, 5), truth(5)])
    yield op("LOGICAL_NOT", [truth(9)])
    yield op("BITWISE_XOR", [whole(9), whole(9)])
    yield op("RIGHT_SHIFT", [whole(30), whole(30, span=(-2, 6))])
    yield op("SELECT", [truth(2, 3, 4), X, X.but()], X)
    yield op("SELECT", [truth(4), real(4, 4), real(4, 4)], X)
    yield op("SELECT_V2", [truth(4), real(4, 4), real(1)], X)


def shapes():
    yield op("SHAPE", [X], INT64, "Shape", out_type=4)
    yield op("RANK", [X], whole())
    yield op("RESHAPE", [X, ints([4, -1, 2])])
    yield op("RESHAPE", [X], None, "Reshape", new_shape=[-1, 3])
    yield op("SQUEEZE", [real(1, 3, 1, 2)], None, "Squeeze", squeeze_dims=[-2])
    yield op("SQUEEZE", [real(1, 3, 1, 2)], None, "Squeeze")
    yield op("EXPAND_DIMS", [X, ints(-1)])
    yield op("TRANSPOSE", [X, ints([2, 0, 1])])
    yield op("TILE", [X, ints([2, 1, 3])])
    yield op("REVERSE_V2", [X, ints([1, 2])])
    yield op("BROADCAST_TO", [real(3, 1), ints([2, 3, 4])])
    yield op("BROADCAST_ARGS", [ints([3, 1]), ints([2, 1, 5])])
    yield op("FILL", [whole(2, span=(1, 4)), real()], X)
    yield op("RANGE", [ints(9), whole(span=(-9, 5)), ints(-2)])
    yield op("RANGE", [scalar(0.5), real(span=(2, 4)), scalar(0.25)])
    yield op("CONCATENATION", [X, real(2, 1, 4)], None, "Concatenation", axis=-2)
    yield op("PACK", [X, X.but()], None, "Pack", values_count=2, axis=-1)
    yield op("UNPACK", [X], [X] * 3, "Unpack", num=3, axis=1)
    yield op("SPLIT", [ints(-1), X], [X] * 2, "Split", num_splits=2)
    yield op("SPLIT_V", [IMAGE, ints([2, -1, 1]), ints(1)], [X] * 3, "SplitV", num_splits=3)
    yield op("SLICE", [X, ints([1, 0, 1]), ints([1, -1, 2])], real(1, 3, 2))
    yield op("SLICE", [X, whole(3, span=(0, 1)), ints([1, -1, 2])], real(1, -1, 2))
    yield op("PAD", [X, ints([[0, 1], [2, 0], [1, 3]])])
    yield op("PADV2", [X, ints([[0, 1], [2, 0], [1, 3]]), scalar(7)])
    for mode in 0, 1:
        yield op("MIRROR_PAD", [X, ints([[0, 1], [2, 0], [1, 3]])], None, "MirrorPad", mode=mode)
    yield op("DILATE", [X, ints([1, 3, 2]), scalar(7)])
    amounts = {
        "edge_padding_low": [0, -1, 2],
        "edge_padding_high": [1, 1, -2],
        "interior_padding": [0, 2, 1],
    }
    yield op("STABLEHLO_PAD", [X, scalar(7)], None, "StablehloPad", **amounts)
    yield op("DEPTH_TO_SPACE", [real(2, 2, 3, 12)], None, "DepthToSpace", block_size=2)
    yield op("SPACE_TO_DEPTH", [real(2, 4, 6, 3)], None, "SpaceToDepth", block_size=2)
    yield op("SPACE_TO_BATCH_ND", [IMAGE, ints([2, 3]), ints([[1, 0], [1, 2]])])
    yield op("BATCH_TO_SPACE_ND", [real(12, 3, 2, 2), ints([2, 3]), ints([[1, 0], [1, 2]])])


def strided_slices():
    def case(begin, end, strides, **masks):
        begin = begin if isinstance(begin, Tensor) else ints(begin)
        return op(
            "STRIDED_SLICE", [IMAGE, begin, ints(end), ints(strides)], None, "StridedSlice", **masks
        )

    yield case([0, 1, -5, 3], [9, -1, 5, -9], [1, 2, 3, -1])
    yield case([1, 1, 1], [0, 3, 0], [-1, 1, -2], begin_mask=0b110, end_mask=0b101)
    yield case([1, -2], [2, -1], [1, 1], shrink_axis_mask=0b11)
    yield case([0, 0, 0, 1], [1, 0, 0, 3], [1, 1, 1, 1], ellipsis_mask=0b10, new_axis_mask=0b100)
    yield case([0, 2], [0, 3], [1, 1], ellipsis_mask=1, shrink_axis_mask=2)
    yield case([0, 2, 1, 1], [1, 3, 2, 2], [1, 1, 1, 1], offset=True)
    yield case(whole(2, span=(-2, 1)), [2, 7], [1, 2])


def indexing():
    places = whole(2, 5, span=(0, 2))
    yield op("GATHER", [X, places], None, "Gather", axis=1)
    yield op("GATHER", [IMAGE, places], None, "Gather", axis=2, batch_dims=1)
    yield op("GATHER", [X, whole(2, 3, 2, span=(0, 3))], None, "Gather", axis=-1, batch_dims=-1)
    yield op("GATHER_ND", [X, whole(5, 2, span=(0, 1))])
    yield op("SCATTER_ND", [whole(5, 2, span=(0, 1)), real(5, 4), ints([2, 3, 4])], X)
    yield op(
        "SPARSE_TO_DENSE",
        [ints([[0, 1], [2, 0]]), ints([3, 2]), real(2), real()],
        X,
        "SparseToDense",
    )
    yield op("SPARSE_TO_DENSE", [ints([1, 4]), ints([6]), real(2), scalar(2)], X, "SparseToDense")
    yield op("EMBEDDING_LOOKUP", [whole(5, span=(0, 6)), real(7, 3).fixed()], X)
    keys = [whole(9, span=(0, 5)), ints([1, 3, 4]), real(3, 2).fixed()]
    yield op("HASHTABLE_LOOKUP", keys, [X, Tensor("uint8")])
    for update in real(2, 3, 6, 4), real(1, 3, 2, 4):
        yield op("DYNAMIC_UPDATE_SLICE", [IMAGE, update, whole(4, span=(-1, 6))])
    yield op("SEGMENT_SUM", [real(5, 3), ints([0, 0, 1, 1, 2])])
    for name in "MAX", "MIN", "PROD", "SUM":
        yield op(f"UNSORTED_SEGMENT_{name}", [X, whole(2, 3, span=(-1, 3)), ints([5])])
    yield op("UNSORTED_SEGMENT_MAX", [whole(6, 2), whole(6, span=(-1, 3)), ints([5])])
    yield op(
        "ONE_HOT", [whole(2, 5, span=(-1, 4)), ints(4), scalar(3), scalar(-1)], X, "OneHot", axis=1
    )
    yield op("MATRIX_DIAG", [X])
    yield op("MATRIX_SET_DIAG", [X, real(2, 3)])
    yield op("MATRIX_SET_DIAG", [real(5, 3), real(3)])
    yield op(
        "REVERSE_SEQUENCE",
        [X, whole(3, span=(0, 4))],
        None,
        "ReverseSequence",
        seq_dim=2,
        batch_dim=1,
    )
    yield op("TOPK_V2", [whole(3, 9, span=(0, 4)), ints(4)], [whole(), whole()])
    yield op("WHERE", [truth(3, 4)], INT64)
    yield op("UNIQUE", [whole(12, span=(0, 6))], [whole(), whole()], "Unique")


def reductions():
    for name in "MEAN", "SUM", "REDUCE_MAX", "REDUCE_MIN", "REDUCE_PROD":
        yield op(name, [X, ints([0, -1])], None, "Reducer", keep_dims=True)
        yield op(name, [whole(3, 4), ints(1)], None, "Reducer")
    for name in "REDUCE_ALL", "REDUCE_ANY":
        yield op(name, [truth(9, 2), ints([1])], None, "Reducer")
    yield op("ARG_MAX", [whole(9, 5, span=(0, 3)), ints(1)], INT64, "ArgMax", output_type=4)
    yield op("ARG_MIN", [X, ints([-2])], whole(), "ArgMin", output_type=2)
    for flag in False, True:
        yield op("CUMSUM", [X, ints(1)], None, "Cumsum", exclusive=flag, reverse=flag)


def layers():
    bias = real(8).fixed()
    for options in (
        window(SAME, 2, 1, fused_activation_function=RELU6),
        window(VALID, 1, 1, dilation_h_factor=2),
    ):
        yield op("CONV_2D", [IMAGE, real(8, 3, 2, 4).fixed(), bias], None, "Conv2D", **options)
        yield op(
            "DEPTHWISE_CONV_2D",
            [IMAGE, real(1, 3, 2, 8).fixed(), bias],
            None,
            "DepthwiseConv2D",
            depth_multiplier=2,
            **options,
        )
    yield op("CONV_2D", [IMAGE, real(8, 3, 3, 2), real(8)], None, "Conv2D", **window(SAME, 1, 2))
    for padding, size in (SAME, [2, 14, 18, 8]), (SAME, [2, 13, 16, 8]), (VALID, [2, 17, 17, 8]):
        inputs = [ints(size), real(8, 4, 2, 4).fixed(), IMAGE, bias]
        yield op(
            "TRANSPOSE_CONV",
            inputs,
            X,
            "TransposeConv",
            **window(padding, 2, 3, fused_activation_function=RELU),
        )
    volume = real(1, 4, 5, 3, 2)
    for padding, size in (SAME, [1, 8, 5, 6, 8]), (VALID, [1, 9, 6, 6, 8]):
        options = window(padding, 1, 2, stride_d=2)
        yield op("CONV_3D", [volume, real(3, 2, 2, 2, 8).fixed(), bias], None, "Conv3D", **options)
        yield op(
            "CONV_3D_TRANSPOSE",
            [ints(size), real(3, 2, 2, 8, 2).fixed(), volume, bias],
            X,
            "Conv3D",
            **options,
        )
    yield op(
        "FULLY_CONNECTED",
        [X, real(8, 6).fixed(), bias],
        None,
        "FullyConnected",
        fused_activation_function=RELU,
    )
    yield op("FULLY_CONNECTED", [X, real(8, 4), None], None, "FullyConnected", keep_num_dims=True)
    yield op("BATCH_MATMUL", [X, real(5, 1, 4, 2)], None, "BatchMatMul")
    yield op("BATCH_MATMUL", [X, real(5, 3).fixed()], None, "BatchMatMul", adj_x=True, adj_y=True)
    for name in "AVERAGE_POOL_2D", "L2_POOL_2D", "MAX_POOL_2D":
        for padding in SAME, VALID:
            yield op(
                name,
                [IMAGE],
                None,
                "Pool2D",
                **window(padding, 2, 1, filter_height=3, filter_width=4),
            )
    for grid in {}, {"align_corners": True}, {"half_pixel_centers": True}:
        for size in [14, 24], [3, 41], [1, 5]:
            yield op("RESIZE_BILINEAR", [IMAGE, ints(size)], None, "ResizeBilinear", **grid)
            yield op(
                "RESIZE_NEAREST_NEIGHBOR",
                [IMAGE, ints(size)],
                None,
                "ResizeNearestNeighbor",
                **grid,
            )


def suppression():
    inputs = [real(30, 4), real(30), ints(12), scalar(0.2), scalar(-0.3)]
    yield op("NON_MAX_SUPPRESSION_V4", inputs, [whole()] * 2)
    for sigma in 0, 0.1:
        yield op("NON_MAX_SUPPRESSION_V5", [*inputs, scalar(sigma)], [whole(), X, whole()])
    same = real().holding([[0, 0, 2, 2], [0, 0, 2, 1], [5, 5, 6, 6]])
    yield op(
        "NON_MAX_SUPPRESSION_V4", [same, real(3), ints(5), scalar(0.5), scalar(-9)], [whole()] * 2
    )


CASES = [
    node
    for family in (
        functions,
        arithmetic,
        shapes,
        strided_slices,
        indexing,
        reductions,
        layers,
        suppression,
    )
    for node in family()
]


@pytest.mark.parametrize("node", CASES, ids=lambda node: node.name)
def test_operator(node):
    check(node)


@pytest.mark.parametrize("name", ["REAL", "IMAG", "COMPLEX_ABS"])
def test_parts_of_a_spectrum(name):
    transform = op("RFFT2D", [real(2, 3, 9), ints([4, 8])], COMPLEX)
    moved = op("RESHAPE", [*transform.outputs, ints([8, 5])])
    check(transform, moved, op(name, moved.outputs, X))


def test_cast_through_complex():
    widened = op("CAST", [X], COMPLEX)
    check(widened, op("CAST", widened.outputs, X))


def detection(regular, quantized):
    inputs = [real(1, 40, 4), real(1, 40, 4, span=(0, 1)), real(40, 4, span=(0.3, 1))]
    if quantized:
        inputs = [x.but(type="uint8", scale=1 / 256, zero=3, span=(50, 255)) for x in inputs]
    options = {
        "max_detections": 25,
        "max_classes_per_detection": 1 if regular or quantized else 2,
        "detections_per_class": 4,
        "use_regular_nms": regular,
        "nms_score_threshold": 0.6,
        "nms_iou_threshold": 0.3,
        "num_classes": 3,
        **{"y_scale": 10.0, "x_scale": 9.0, "h_scale": 5.0, "w_scale": 4.0},
    }
    return Node("TFLite_Detection_PostProcess", inputs, [real() for _ in range(4)], custom=options)


@pytest.mark.parametrize("regular", [False, True])
@pytest.mark.parametrize("quantized", [False, True])
def test_detection(regular, quantized):
    graph = chain(detection(regular, quantized))
    data, each = write(graph), graph.nodes[0].custom["max_classes_per_detection"]
    session = nnkiln.InferenceSession(data)
    for feed in feeds_for(graph):
        [expected] = tensorflow("run", data, [feed])
        count = int(expected[3][0]) * each
        assert 2 < count < 25 * each
        # The reference leaves the rest as it found it.
        for rows in expected[:3]:
            rows[:, count:] = 0
        assert_same(run(session, feed), expected)


@pytest.mark.parametrize(("padding", "size"), [(SAME, (2, 14, 18, 5)), (VALID, (2, 16, 18, 5))])
def test_mediapipe_transposed_convolution(padding, size):
    inputs = [IMAGE, real(5, 4, 3, 4).fixed(), real(5).fixed()]
    graph = chain(
        Node(
            "Convolution2DTransposeBias",
            inputs,
            [real(*size)],
            custom=np.int32([padding + 1, 3, 2]).tobytes(),
        )
    )
    data, [feed] = write(graph), feeds_for(graph, 1)
    [expected] = tensorflow("run", tensorflow("repaired", data), [feed])
    assert_same(run(nnkiln.InferenceSession(data), feed), expected)


def draws(node):
    session = nnkiln.InferenceSession(write(chain(node)))
    [first], [second] = run(session, []), run(session, [])
    assert (first != second).any()
    session.reset()
    assert (run(session, [])[0] == first).all()
    return first


def test_random_numbers():
    uniform = draws(op("RANDOM_UNIFORM", [ints([100, 100])], X, "Random", seed=1))
    assert np.abs(np.histogram(uniform, 5, (0, 1))[0] - 2000).max() < 150
    normal = draws(op("RANDOM_STANDARD_NORMAL", [ints([10000])], X, "Random"))
    assert abs(normal.mean()) < 0.04 and abs(normal.std() - 1) < 0.04
    logits = real().holding(np.log([[0.2, 0.5, 0.3]]))
    classes = draws(op("MULTINOMIAL", [logits, ints(10000)], INT64, "Random", seed2=5))
    assert np.abs(np.bincount(classes[0]) - [2000, 5000, 3000]).max() < 200


SPARSE = np.float32(
    [[1, 2, 0, 0, 0, 0], [0, 0, 0, 0, 0, 0], [0, 0, 3, 0, 4, 5], [0, 0, 0, 6, 0, 0]]
)


def sparse(values, **sparsity):
    return real().holding(values).but(shape=SPARSE.shape, sparsity=sparsity)


SPARSE_TENSORS = [
    sparse(
        [1, 2, 3, 4, 5, 6],
        traversal_order=[0, 1],
        dim_metadata=[(4,), (6, [0, 2, 2, 5, 6], [0, 1, 2, 4, 5, 3])],
    ),
    sparse(
        [1, 2, 0, 0, 3, 0, 0, 6, 4, 5, 0, 0],
        traversal_order=[0, 1, 2, 3],
        block_map=[0, 1],
        dim_metadata=[(2,), (3, [0, 1, 3], [0, 1, 2]), (2,), (2,)],
    ),
]


@pytest.mark.parametrize("stored", SPARSE_TENSORS, ids=["rows", "blocks"])
def test_sparse_weights(stored):
    dense = op("DENSIFY", [stored], real(4, 6))
    identity = np.eye(6, dtype=np.float32)
    data = write(
        chain(dense, op("FULLY_CONNECTED", [real(6, 6), *dense.outputs, None], X, "FullyConnected"))
    )
    _, [[product]] = compare(data, [[identity]])
    assert (product.T == SPARSE).all()
