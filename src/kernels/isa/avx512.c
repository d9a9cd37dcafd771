#include "kernels/execute.h"
#include "kernels/target.h"

#if NK_BUILDS_avx512
#include "kernels/simd/avx512.h"

#include "kernels/isa/all.h"

const NkCode nk_code_avx512 = NK_ALL_CODE;

NK_SIMD_END
#endif
