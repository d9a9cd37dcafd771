#include "kernels/execute.h"
#include "kernels/target.h"

#if NK_BUILDS_simd128
#include "kernels/simd/simd128.h"

#include "kernels/isa/all.h"

const NkCode nk_code_simd128 = NK_ALL_CODE;

NK_SIMD_END
#endif
