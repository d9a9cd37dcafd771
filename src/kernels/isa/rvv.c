#include "kernels/execute.h"
#include "kernels/target.h"

#if NK_BUILDS_rvv
#include "kernels/simd/rvv.h"

#include "kernels/isa/all.h"

const NkCode nk_code_rvv = NK_ALL_CODE;

NK_SIMD_END
#endif
