#include "kernels/execute.h"
#include "kernels/target.h"

#if NK_BUILDS_neon
#include "kernels/simd/neon.h"

#include "kernels/isa/all.h"

const NkCode nk_code_neon = NK_ALL_CODE;

NK_SIMD_END
#endif
