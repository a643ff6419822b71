// FORWARD
#include "measure/gpu_meter.h"
