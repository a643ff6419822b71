// FORWARD
#include "engines/tensorflow/device_variables.h"
