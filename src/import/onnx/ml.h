/* What the operators of ai.onnx.ml share. Where the standard is silent, they follow ONNX Runtime.
 */
#ifndef NK_IMPORT_ONNX_ML_H
#define NK_IMPORT_ONNX_ML_H

#include "import/onnx/operator.h"

/* In TreeEnsemble's numbering. */
typedef enum NkPostTransform {
    NK_POST_NONE,
    NK_POST_SOFTMAX,
    NK_POST_LOGISTIC,
    NK_POST_SOFTMAX_ZERO,
    NK_POST_PROBIT
} NkPostTransform;

/* ml_scores.c */
NkNode *nk_real_vector(NkGraph *g, NkReals values, NkElement element);
NkNode *nk_integer_vector(NkGraph *g, NkIntegers values);
/* A list of strings as labelled positions. */
NkNode *nk_string_vector(NkGraph *g, NkStrings strings);
/* An attribute as a float32 vector, or as a matrix with the given number of rows. */
NkNode *nk_float_vector(NkOnnxOp *op, const char *name);
NkNode *nk_float_matrix(NkOnnxOp *op, const char *name, int64_t rows);
/* The input as [samples, features]. */
NkNode *nk_samples(NkOnnxOp *op, NkElement element);
/* Gathers along the last axis, and keeps any labels. */
NkNode *nk_choose(NkGraph *g, NkNode *choices, NkNode *positions);
/* The class labels: the strings, or else the attribute `integers`. */
NkNode *nk_classes(NkOnnxOp *op, const char *integers);
NkNode *nk_best_class(NkGraph *g, NkNode *classes, NkNode *scores);
/* The second class where a column of scores exceeds `threshold`, and else the first. */
NkNode *nk_binary_class(NkGraph *g, NkNode *classes, NkNode *score, double threshold);
NkPostTransform nk_post_transform(NkOnnxOp *op);
NkNode *nk_transform_scores(NkGraph *g, NkNode *scores, NkPostTransform transform);
/* Scores for two classes, from a column that is the second's probability or margin. */
NkNode *nk_both_classes(NkGraph *g, NkNode *score, bool is_probability, NkPostTransform transform);

/* ml_categories.c */
NkNode *nk_category_mapper(NkGraph *g, NkOnnxOp *op);
NkNode *nk_label_encoder(NkGraph *g, NkOnnxOp *op);
NkNode *nk_one_hot_encoder(NkGraph *g, NkOnnxOp *op);
NkNode *nk_zip_map(NkGraph *g, NkOnnxOp *op);

/* ml_svm.c */
NkNode *nk_svm_classifier(NkGraph *g, NkOnnxOp *op);
NkNode *nk_svm_regressor(NkGraph *g, NkOnnxOp *op);

#endif
