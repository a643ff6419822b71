// FORWARD
#include "base/cpu_layout.h"
