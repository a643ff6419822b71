// FORWARD
#include "run/interruption.h"
