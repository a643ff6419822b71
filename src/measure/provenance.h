// FORWARD
#include "measure/machine.h"
