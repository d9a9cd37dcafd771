/* Decision trees, as gathers that walk every tree at once. */
#ifndef NK_IMPORT_ONNX_FOREST_H
#define NK_IMPORT_ONNX_FOREST_H

#include "import/onnx/ml.h"

/* In TreeEnsemble's numbering. */
typedef enum NkBranching {
    NK_BRANCH_AT_MOST,
    NK_BRANCH_BELOW,
    NK_BRANCH_AT_LEAST,
    NK_BRANCH_ABOVE,
    NK_BRANCH_EQUAL,
    NK_BRANCH_UNEQUAL,
    NK_BRANCH_MEMBER,
    NK_LEAF
} NkBranching;

typedef struct NkVote {
    int64_t target;
    double weight;
} NkVote;

typedef struct NkTreeNode {
    NkBranching mode;
    int64_t feature, yes, no;
    double threshold;
    NkReals members;
    bool missing_is_yes;
    NK_LIST(NkVote) votes;
} NkTreeNode;

typedef struct NkForest {
    NkTreeNode *nodes;
    int count;
    NkIntegers roots;
    int64_t targets;
    NkReduction aggregate;
} NkForest;

/* From float32 or float64 [samples, features] to [samples, targets]. Checks every index. */
NkNode *nk_forest_scores(NkGraph *g, const NkForest *forest, NkNode *x);

#endif
