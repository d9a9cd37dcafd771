#include "kernels/execute.h"
#include "kernels/target.h"

#if NK_BUILDS_generic
#include "kernels/simd/generic.h"

#include "kernels/isa/all.h"

const NkCode nk_code_generic = NK_ALL_CODE;

NK_SIMD_END
#endif
