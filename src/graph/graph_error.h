// FORWARD
#include "graph/ops/rules.h"
