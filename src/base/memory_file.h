// FORWARD
#include "base/child_process.h"
