/* Joins float32 elementwise functions into expressions, and makes an expression the epilogue of
 * the layer that feeds it. Walking backwards, a node joins a group when all its users are in it. */
#include "passes/passes.h"

/* A convolution has four operands of its own. */
enum { MAX_LOADS = NK_MAX_OPERANDS - 4, MIN_EPILOGUE_WIDTH = 5 };

typedef struct Group {
    NkNode *root, *layer;
    NkNodes members; /* latest first */
    NkNode *leaves[NK_MAX_STEPS + 3];
    int leaf_count;
} Group;

typedef struct Membership {
    Group *group;
    Group *users; /* if they all share one */
    int users_seen;
} Membership;

static bool is_immediate(const NkNode *node) { return nk_is_uniform(node, &(double){0}); }

static int position_in(NkNode *const *nodes, int count, const NkNode *node) {
    for (int i = 0; i < count; i++)
        if (nodes[i] == node) return i;
    return -1;
}

static int count_loads(const Group *group) {
    int loads = 0;
    for (int i = 0; i < group->leaf_count; i++) loads += !is_immediate(group->leaves[i]);
    return loads;
}

static bool try_join(NkGraph *g, Group *group, NkNode *node) {
    Group grown = *group;
    int at = position_in(grown.leaves, grown.leaf_count, node);
    if (at >= 0) grown.leaves[at] = grown.leaves[--grown.leaf_count];
    for (int i = 0; i < node->input_count; i++)
        if (position_in(grown.leaves, grown.leaf_count, node->inputs[i]) < 0)
            grown.leaves[grown.leaf_count++] = node->inputs[i];
    if (count_loads(&grown) > MAX_LOADS ||
        grown.members.count + 1 + grown.leaf_count > NK_MAX_STEPS)
        return false;
    *group = grown;
    NK_PUSH(g->context, group->members, node);
    return true;
}

/* With very few channels, an epilogue would fill a lane or two of each vector. */
static bool takes_epilogue(const NkNode *node) {
    const NkOpInfo *info = nk_op_info(nk_instruction_for(node->op));
    bool capable = info && info->takes_epilogue && node->op != NK_OP_map;
    return capable && (node->op == NK_OP_normalize ||
                       nk_dim_range(nk_size(node, -1)).high >= MIN_EPILOGUE_WIDTH);
}

static Membership *find_groups(NkGraph *g) {
    Membership *all = NK_NEW(g->context, Membership, g->nodes.count);
    for (int id = g->nodes.count - 1; id >= 0; id--) {
        NkNode *node = g->nodes.items[id];
        Group *users = all[id].users_seen == node->uses ? all[id].users : NULL;
        if (users && !users->layer && takes_epilogue(node)) users->layer = node;
        if (node->op != NK_OP_map || node->element != NK_F32) continue;
        if (!users || !try_join(g, users, node)) {
            users = NK_NEW(g->context, Group, 1);
            users->root = node;
            try_join(g, users, node);
        }
        all[id].group = users;
        for (int i = 0; i < node->input_count; i++) {
            Membership *input = &all[node->inputs[i]->id];
            if (!input->users) input->users = users;
            input->users_seen += input->users == users;
        }
    }
    return all;
}

/* The root becomes the fused node, so that its users need no change. */
static void fuse(NkGraph *g, Group *group) {
    if (group->layer && group->layer->input_count + count_loads(group) > NK_MAX_OPERANDS)
        group->layer = NULL;
    NkNode *fused = nk_clone(g, group->layer ? group->layer : group->root, MAX_LOADS),
           *sources[NK_MAX_STEPS];
    NkStep *steps = NK_NEW(g->context, NkStep, group->leaf_count + group->members.count);
    int count = 0;
    if (!group->layer) fused->input_count = 0;
    for (; count < group->leaf_count; count++) {
        NkNode *leaf = sources[count] = group->leaves[count];
        double value;
        if (nk_is_uniform(leaf, &value)) {
            steps[count] = (NkStep){NK_FN_CONSTANT, {0}, (float)value};
        } else if (leaf != group->layer) {
            fused->inputs[fused->input_count++] = leaf;
            steps[count].arguments[0] = (uint8_t)fused->input_count;
        }
    }
    for (int i = group->members.count - 1; i >= 0; i--, count++) {
        const NkNode *member = sources[count] = group->members.items[i];
        steps[count].function = (uint8_t)member->function;
        for (int j = 0; j < 3; j++)
            steps[count].arguments[j] = (uint8_t)position_in(
                sources, count, member->inputs[j < member->input_count ? j : 0]);
    }
    fused->expression = (NkExpression){steps, count};
    fused->function = 0;
    *group->root = *fused;
}

void nk_fuse_elementwise(NkGraph *g) {
    nk_tidy(g);
    const Membership *all = find_groups(g);
    for (int id = 0; id < g->nodes.count; id++)
        if (all[id].group && all[id].group->root == g->nodes.items[id]) fuse(g, all[id].group);
    nk_tidy(g);
}
