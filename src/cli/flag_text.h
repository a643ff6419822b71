// FORWARD
#include "flags/configure.h"
