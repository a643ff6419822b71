// FORWARD
#include "measure/statistics.h"
