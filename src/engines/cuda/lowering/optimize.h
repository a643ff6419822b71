// FORWARD
#include "engines/cuda/lowering/schedule.h"
