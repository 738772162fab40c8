// Highway builds a file once for each instruction set. This leaves AVX-512, AVX2, NEON and scalar.
#pragma once

#define HWY_DISABLED_TARGETS ~(HWY_AVX3 | HWY_AVX2 | HWY_NEON_WITHOUT_AES | HWY_EMU128 | HWY_SCALAR)
