// FORWARD
#include "base/floats.h"
