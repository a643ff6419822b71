// FORWARD
#include "report/summary.h"
