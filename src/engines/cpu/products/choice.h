// FORWARD
#include "engines/cpu/conv_gemm/choice.h"
