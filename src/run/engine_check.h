// FORWARD
#include "training/self_check.h"
