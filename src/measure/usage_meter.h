// FORWARD
#include "measure/usage.h"
