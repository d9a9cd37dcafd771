#include "kernels/execute.h"
#include "kernels/target.h"

#if NK_BUILDS_neon32
#include "kernels/simd/neon32.h"

#include "kernels/isa/all.h"

const NkCode nk_code_neon32 = NK_ALL_CODE;

NK_SIMD_END
#endif
