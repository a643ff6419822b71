// FORWARD
#include "base/module.h"
