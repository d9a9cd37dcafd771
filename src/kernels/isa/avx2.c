#include "kernels/execute.h"
#include "kernels/target.h"

#if NK_BUILDS_avx2
#include "kernels/simd/avx2.h"

#include "kernels/isa/all.h"

const NkCode nk_code_avx2 = NK_ALL_CODE;

NK_SIMD_END
#endif
