// FORWARD
#include "input/tools/convert.h"
