// FORWARD
#include "engines/engine.h"
