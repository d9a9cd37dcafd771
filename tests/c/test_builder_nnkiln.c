/* The values of the operators in the nnkiln domain, worked out from their definitions. */
#include "builder_cases.h"

#define NHWC NNKILN_STRING("layout", "NHWC")
#define NCHW44 NNKILN_STRING("layout", "NCHW44")
#define NCHW88 NNKILN_STRING("layout", "NCHW88")
#define LINEAR NNKILN_STRING("mode", "linear")
#define CORNERS NNKILN_INT("align_corners", 1)
#define CENTRES NNKILN_INT("half_pixel_centers", 1)
#define MEAN NNKILN_STRING("reduction", "mean")
#define WINDOW(height, width) NNKILN_INTS("kernel_shape", height, width)

// clang-format off
/* A 1x2 window over two pixels and one cell of padding. Every value is exact in each type. */
#define POOL(x, y, largest, mean, padded_mean, layout) \
    {"nnkiln.ReduceWindow2D", {x}, {y largest}, {WINDOW(1, 2), NNKILN_INTS("pads", 0, 0, 0, 1), layout}}, \
    {"nnkiln.ReduceWindow2D", {x}, {y mean}, {WINDOW(1, 2), NNKILN_INTS("pads", 0, 0, 0, 1), layout, MEAN}}, \
    {"nnkiln.ReduceWindow2D", {x}, {y padded_mean}, \
     {WINDOW(1, 2), NNKILN_INTS("pads", 0, 0, 0, 1), layout, MEAN, NNKILN_INT("count_include_pad", 1)}}
#define POOLS(t) \
    POOL(t "[1,2,1,2] 120 100 -8 -4", t "[1,2,1,2] ", "120 100 -4 -4", "110 100 -6 -4", \
         "110 50 -6 -2", NNKILN_STRING("layout", "NCHW")), \
    POOL(t "[1,1,2,2] 120 -8 100 -4", t "[1,1,2,2] ", "120 -4 100 -4", "110 -6 100 -4", \
         "110 -6 50 -2", NHWC), \
    POOL(t "[1,2,1,2,4] 120 -8 0 2 100 -4 6 8 2 4 6 8 10 12 14 16", t "[1,2,1,2,4] ", \
         "120 -4 6 8 100 -4 6 8 10 12 14 16 10 12 14 16", \
         "110 -6 3 5 100 -4 6 8 6 8 10 12 10 12 14 16", \
         "110 -6 3 5 50 -2 3 4 6 8 10 12 5 6 7 8", NCHW44), \
    POOL(t "[1,1,1,2,8] 120 -8 0 2 2 4 6 8 100 -4 6 8 10 12 14 16", t "[1,1,1,2,8] ", \
         "120 -4 6 8 10 12 14 16 100 -4 6 8 10 12 14 16", \
         "110 -6 3 5 6 8 10 12 100 -4 6 8 10 12 14 16", \
         "110 -6 3 5 6 8 10 12 50 -2 3 4 5 6 7 8", NCHW88)

/* What only moves elements. `a` and `b` are values that a detour through float32 would change. */
#define MOVES(t, a, b) \
    {"nnkiln.UpsampleNearest", {t "[1,2,2] " a " 0 1 " b, "=i64[3] 1 2 2"}, \
     {t "[1,4,4] " a " " a " 0 0 " a " " a " 0 0 1 1 " b " " b " 1 1 " b " " b}}, \
    {"nnkiln.ResizeImage", {t "[1,1,1,2] " a " " b, "=i64[2] 1 3"}, {t "[1,1,1,3] " a " " a " " b}}, \
    {"nnkiln.Reorder", {t "[1,2,1,3] " a " 0 0 1 1 " b}, {t "[1,1,3,2] " a " 1 0 1 0 " b}, \
     {NNKILN_STRING("to", "NHWC")}}, \
    {"nnkiln.Reorder", {t "[1,1,3,2] " a " 1 0 1 0 " b}, {t "[1,2,1,3] " a " 0 0 1 1 " b}, \
     {NNKILN_STRING("from", "NHWC")}}, \
    {"Flatten", {t "[2,1,3] " a " 0 0 1 1 " b}, {t "[2,3] " a " 0 0 1 1 " b}}, \
    {"nnkiln.FlattenToCN", {t "[2,1,3] " a " 0 0 1 1 " b}, {t "[3,2] " a " 1 0 1 0 " b}}, \
    {"Transpose", {t "[2,3] " a " 0 0 1 1 " b}, {t "[3,2] " a " 1 0 1 0 " b}}, \
    {"Transpose", {t "[2,2,2] " a " 0 1 0 0 1 1 " b}, {t "[2,2,2] " a " 1 0 0 0 1 1 " b}, \
     {NNKILN_INTS("perm", 0, 2, 1)}}
/* For the types that ONNX's Resize takes. */
#define MOVES_AND_RESIZE(t, a, b) MOVES(t, a, b), \
    {"Resize", {t "[2] " a " " b, "-", "=f32[1] 2"}, {t "[4] " a " " a " " b " " b}}

static const Case cases[] = {
    {"nnkiln.Relu6", {"f32[4] -1 0.5 6 7"}, {"f32[4] 0 0.5 6 6"}},
    {"nnkiln.L2Normalization", {"f32[3,2] 3 -4 0 0 1e-6 0"}, {"f32[3,2] 0.6 -0.8 0 0 0.1 0"}},
    {"nnkiln.L2Normalization", {"f16[2,1] 0 400"}, {"f16[2,1] 0 1"}, {NNKILN_INT("axis", 0)}},
    {"nnkiln.Rank", {"f32[2,1,3] 0"}, {"i64[] 3"}},
    {"nnkiln.Prod", {"i32[2,2] 2.."}, {"i32[] 120"}},
    {"Shape", {"f32[2,3,4] 0"}, {"-"}},
    {"nnkiln.Prod", {"^0"}, {"i64[] 24"}},
    {"nnkiln.Stack", {"f32[3] 1..", "f32[3] 4.."}, {"f32[3,2] 1 4 2 5 3 6"}, {NNKILN_INT("axis", -1)}},
    {"nnkiln.Stack", {"i64[] 7", "=i64[] 8"}, {"i64[2] 7 8"}},
    {"nnkiln.BucketPad", {"f32[2,2] 1..", "=i64[2] 3 4"}, {"f32[3,4] 1 2 0 0 3 4 0 0 0 0 0 0"}},
    {"nnkiln.FixShape", {"f32[2,3] 1..", "=i64[2] 2 3"}, {"f32[2,3] 1.."}},
    {"nnkiln.SymmetricPad", {"f32[2,3] 1..", "=i64[4] 1 2 0 1"},
     {"f32[3,6] 2 1 1 2 3 3 2 1 1 2 3 3 5 4 4 5 6 6"}},
    {"nnkiln.SymmetricPad", {"f32[1,1,1,3] 1..", "=i64[2] 2 1", "=i64[1] -1"}, {"-"}},
    {"Conv", {"^0", "=f32[1,1,1,2] 10 1"}, {"f32[1,1,1,5] 21 11 12 23 33"}},
    {"nnkiln.SymmetricPad", {"f32[1,1,1,2] 1..", "=i64[2] 1 1", "=i64[1] -1"}, {"-"}},
    {"ConvTranspose", {"^0", "=f32[1,1,1,2] 10 1"}, {"f32[1,1,1,5] 10 11 21 22 2"}},
    {"nnkiln.GetItem", {"f32[3,2] 1..", "=i64[] -1"}, {"f32[2] 5 6"}},
    {"nnkiln.GetItem", {"f32[2,3,2] 0..", "=i32[2] 1 2"}, {"f32[2] 10 11"}},
    {"nnkiln.GetItem", {"f32[3,2] 1..", "i64[] 1"}, {"f32[2] 3 4"}},
    {"nnkiln.IndexOf", {"i64[4] 5 7 9 7", "i64[] 7"}, {"i64[] 1"}},
    {"nnkiln.IndexOf", {"f32[3] 1..", "f32[] 4"}, {"i64[] -1"}},
    {"nnkiln.IndexOf", {"f32[0]", "f32[] 4"}, {"i64[] -1"}},
    {"nnkiln.Condition", {"bool[] 1", "f32[2] 1.."}, {"f32[2] 1.."}},
    {"nnkiln.Require", {"bool[] 1", "f32[2] 1.."}, {"f32[2] 1.."}, {NNKILN_STRING("message", "no")}},
    {"nnkiln.Select", {"bool[] 1", "f32[2] 1..", "f32[2] 3.."}, {"f32[2] 1.."}},
    {"nnkiln.Select", {"bool[] 0", "f32[2] 1..", "f32[2] 3.."}, {"f32[2] 3.."}},
    {"nnkiln.Select", {"=bool[] 0", "f32[2] 1..", "i8[1,3] 3.."}, {"i8[1,3] 3.."}},
    {"nnkiln.Select", {"bool[] 0", "f32[2,1] 1..", "f32[1,3] 3.."}, {"f32[1,3] 3.."}},
    {"nnkiln.Select", {"bool[] 1", "f32[2,1] 1..", "f32[1,3] 3.."}, {"f32[2,1] 1.."}},
    {"nnkiln.BucketPad", {"f32[2] 1..", "i64[1] 3"}, {"f32[3] 1 2 0"}},
    {"nnkiln.BroadcastShape", {"i64[1] 3", "=i64[2] 2 1"}, {"i64[2] 2 3"}},
    {"Size", {"f32[3] 0"}, {"-"}},
    {"Greater", {"^0", "=i64[] 2"}, {"-"}},
    {"nnkiln.Select", {"^0", "f32[2,1] 1..", "f32[1,3] 3.."}, {"f32[2,1] 1.."}},
    {"nnkiln.Where", {"bool[2,3] 0 1 0 1 0 1"}, {"i64[3,2] 0 1 1 0 1 2"}},
    {"nnkiln.Where", {"bool[2] 0 1", "f32[2,2] 1..", "f32[2,2] 5.."}, {"f32[2,2] 5 6 3 4"}},

    {"nnkiln.RangeOf", {"f32[2,3] inf -2 nan 5 -inf 1"}, {"f32[2] -2 5"}},
    {"nnkiln.RangeOf", {"i8[3] 4 -9 2"}, {"i8[2] -9 4"}},
    {"nnkiln.RangeOf", {"f32[2] nan inf"}, {"f32[2] inf -inf"}},
    {"nnkiln.QuantParamOf", {"^0"}, {"f32[] 1", "u8[] 0"}},
    {"nnkiln.QuantParamOf", {"f32[2] -1 4.1"}, {"f32[] 0.02", "u8[] 50"}},
    {"nnkiln.FakeQuantize", {"f32[4] -3 0.013 1.005 9", "^0", "^1"}, {"f32[4] -1 0.02 1 4.1"}},
    {"nnkiln.QuantParamOf", {"f32[2,2] 1 2.55 -5.1 -1"}, {"f32[2] 0.01 0.02", "i8[2] -128 127"},
     {NNKILN_STRING("mode", "signed")}},
    {"nnkiln.QuantParamOf", {"f32[2] -14 3"}, {"f32[] 2", "i8[] 0"},
     {NNKILN_STRING("mode", "symmetric"), NNKILN_INT("bits", 4)}},
    {"nnkiln.QuantParamOf", {"f32[2] -300 723"}, {"f32[] 1", "u16[] 300"}, {NNKILN_INT("bits", 10)}},
    {"nnkiln.FakeQuantize", {"f32[4] 0.25 0.75 -0.3 100", "=f32[] 0.5", "=i8[] 1"}, {"-"}},
    {"nnkiln.FakeDequantize", {"^0", "=f32[] 0.5", "=i8[] 1"}, {"f32[4] 0 1 -0.5 63"}},
    {"nnkiln.FakeDequantize", {"f32[2,2] 1.3", "=f32[2] 0.5 1", "=u8[2] 0"}, {"f32[2,2] 1.5 1.5 1 1"},
     {NNKILN_INT("axis", 0)}},

    {"Shape", {"f32[2,1,3] 0"}, {"-"}},
    {"nnkiln.BroadcastShape", {"^0", "=i64[2] 4 1", "=i64[4] 5 1 1 1"}, {"i64[4] 5 2 4 3"}},
    {"Shape", {"f32[1,4,7,6] 0"}, {"-"}},
    {"nnkiln.Conv2DShape", {"^0", "=i64[4] 6 2 3 2"}, {"i64[4] 1 6 4 4"},
     {NNKILN_INTS("strides", 2, 1), NNKILN_INTS("dilations", 1, 2), NNKILN_INTS("pads", 1, 0, 1, 0),
      NNKILN_INT("group", 2)}},
    {"Shape", {"f32[1,4,3,2] 0"}, {"-"}},
    {"nnkiln.Conv2DTransposeShape", {"^0", "=i64[4] 4 5 3 3"}, {"i64[4] 1 5 6 5"},
     {NNKILN_INTS("strides", 2, 2), NNKILN_INTS("pads", 1, 0, 1, 0), NNKILN_INTS("output_padding", 1, 0)}},
    {"Shape", {"f32[5,1,2,3] 0"}, {"-"}},
    {"nnkiln.MatMulShape", {"^0", "=i64[3] 6 3 4"}, {"i64[4] 5 6 2 4"}},
    {"Shape", {"f32[2,3,4] 0"}, {"-"}},
    {"nnkiln.ReshapeShape", {"^0", "=i64[2] 0 -1"}, {"i64[2] 2 12"}},
    {"nnkiln.UnsqueezeShape", {"^0", "=i64[2] 0 -1"}, {"i64[4] 1 2 12 1"}},
    {"nnkiln.TransposeShape", {"^0"}, {"i64[4] 12 1 1 2"}, {NNKILN_INTS("perm", 2, 0, 3, 1)}},
    {"nnkiln.SqueezeShape", {"^0", "=i64[1] 1"}, {"i64[3] 12 1 2"}},
    {"Shape", {"f32[1,1,6,5] 0"}, {"-"}},
    {"nnkiln.GetPaddings", {"^0", "=i64[4] 1 1 3 4"}, {"i64[4] 0 1 1 2"}, {NNKILN_INTS("strides", 2, 1)}},
    {"nnkiln.GetPaddings", {"=i64[4] 1 1 6 5", "=i64[4] 1 1 3 2"}, {"i64[4] 1 2 0 1"},
     {NNKILN_INTS("strides", 2, 1), NNKILN_INTS("dilations", 1, 3), NNKILN_STRING("auto_pad", "SAME_LOWER")}},
    {"nnkiln.GetPaddings", {"=i64[4] 1 1 6 5", "=i64[4] 1 1 3 4"}, {"i64[4] 0"},
     {NNKILN_STRING("auto_pad", "VALID")}},

    {"nnkiln.SpaceToBatch", {"f32[1,4,4,1] 1..", "=i64[2] 2 2"},
     {"f32[4,2,2,1] 1 3 9 11 2 4 10 12 5 7 13 15 6 8 14 16"}},
    {"nnkiln.SpaceToBatch", {"f32[2,2,4,1] 1..", "=i64[2] 2 2", "=i64[2,2] 0 0 2 0"},
     {"f32[8,1,3,1] 0 1 3 0 9 11 0 2 4 0 10 12 0 5 7 0 13 15 0 6 8 0 14 16"}},
    {"nnkiln.BatchToSpace", {"f32[8,1,3,1] 0 1 3 0 9 11 0 2 4 0 10 12 0 5 7 0 13 15 0 6 8 0 14 16",
                             "=i64[2] 2 2", "=i64[2,2] 0 0 2 0"}, {"f32[2,2,4,1] 1.."}},
    {"nnkiln.SpaceToBatch", {"i8[1,2,3] 1..", "=i64[1] 2", "=i64[1,2] 0 1"},
     {"i8[2,2,2] 1 3 4 6 2 0 5 0"}, {NNKILN_INT("axis", 2)}},
    {"nnkiln.BatchToSpace", {"^0", "=i64[1] 2", "=i64[1,2] 0 1"}, {"i8[1,2,3] 1.."}, {NNKILN_INT("axis", 2)}},

    {"nnkiln.Reorder", {"i8[1,8,1,2] 0.."}, {"i8[1,2,1,2,4] 0 2 4 6 1 3 5 7 8 10 12 14 9 11 13 15"},
     {NNKILN_STRING("to", "NCHW44")}},
    {"nnkiln.Reorder", {"^0"}, {"i8[1,1,1,2,8] 0 2 4 6 8 10 12 14 1 3 5 7 9 11 13 15"},
     {NNKILN_STRING("from", "NCHW44"), NNKILN_STRING("to", "NCHW88")}},
    {"nnkiln.Reorder", {"^0"}, {"i8[1,8,1,2] 0.."}, {NNKILN_STRING("from", "NCHW88")}},

    {"nnkiln.ReduceWindow2D", {"f32[1,1,3,3] 1.."}, {"f32[1,1,2,2] 5 6 8 9"},
     {WINDOW(2, 2), NNKILN_INTS("strides", 2, 2), NNKILN_INT("ceil_mode", 1)}},
    {"nnkiln.ReduceWindow2D", {"f32[1,1,3,4] 1.."}, {"f32[1,1,1,2] 6 7"},
     {WINDOW(2, 2), NNKILN_INTS("dilations", 2, 2), MEAN}},
    {"nnkiln.ReduceWindow2D", {"i8[1,3,1,2] 127 126 -128 -127 -1 0"}, {"i8[1,3,1,1] 127 -128 -1"},
     {WINDOW(1, 2), MEAN}},
    {"nnkiln.ReduceWindow2D", {"i8[1,1,2,41] 0 1"}, {"i8[1,1,1,1] 1"}, {WINDOW(2, 41), MEAN}},
    POOLS("f32"), POOLS("f16"), POOLS("i8"),

    {"nnkiln.ResizeImage", {"f32[1,1,3,1] 1..", "=i64[2] 1 5"}, {"f32[1,1,5,1] 1 1 2 2 3"}, {NHWC}},
    {"nnkiln.ResizeImage", {"f32[1,1,3,1] 1..", "=i64[2] 1 5"}, {"f32[1,1,5,1] 1 2 2 3 3"}, {NHWC, CORNERS}},
    {"nnkiln.ResizeImage", {"f32[1,3,1,1] 1..", "=i64[2] 5 1"}, {"f32[1,5,1,1] 1 1 2 3 3"}, {NHWC, CENTRES}},
    {"nnkiln.ResizeImage", {"f32[1,2,2,1] 1..", "=i64[2] 1 1"}, {"f32[1,1,1,1] 1"}, {NHWC, CORNERS}},
    {"nnkiln.ResizeImage", {"f32[1,1,2,1] 0 6", "=i64[2] 1 4"}, {"f32[1,1,4,1] 0 3 6 6"}, {NHWC, LINEAR}},
    {"nnkiln.ResizeImage", {"f32[1,1,2,1] 0 6", "=i64[2] 1 4"}, {"f32[1,1,4,1] 0 2 4 6"}, {NHWC, LINEAR, CORNERS}},
    {"nnkiln.ResizeImage", {"f32[1,1,2,1] 0 6", "=i64[2] 4 1"}, {"f32[1,1,4,1] 0 1.5 4.5 6"}, {LINEAR, CENTRES}},
    {"nnkiln.ResizeImage", {"u8[1,1,1,2] 0 6", "=i64[2] 1 4"}, {"u8[1,1,1,4] 0 2 5 6"}, {LINEAR, CENTRES}},

    MOVES_AND_RESIZE("bool", "1", "0"),
    MOVES_AND_RESIZE("u8", "255", "3"),
    MOVES_AND_RESIZE("i8", "-128", "127"),
    MOVES_AND_RESIZE("u16", "65535", "3"),
    MOVES_AND_RESIZE("i16", "-32768", "32767"),
    MOVES_AND_RESIZE("u32", "4294967295", "16777217"),
    MOVES_AND_RESIZE("i32", "-2147483647", "16777217"),
    MOVES_AND_RESIZE("u64", "18446744073709551615", "9007199254740993"),
    MOVES_AND_RESIZE("i64", "-9223372036854775807", "9007199254740993"),
    MOVES_AND_RESIZE("f16", "-inf", "0.1"),
    MOVES_AND_RESIZE("bf16", "-inf", "0.1"),
    MOVES_AND_RESIZE("f32", "-inf", "0.1"),
    MOVES_AND_RESIZE("f64", "1e300", "0.1"),
    MOVES("i4", "-8", "7"),
    MOVES("f8e4m3fn", "-448", "0.125"),
};
// clang-format on

int main(void) { return run_cases("nnkiln operators", cases, sizeof cases / sizeof *cases); }
