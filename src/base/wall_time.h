// FORWARD
#include "base/clock.h"
