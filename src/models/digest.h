// FORWARD
#include "models/summary.h"
