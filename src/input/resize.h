// FORWARD
#include "input/image_ops.h"
