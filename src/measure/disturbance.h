// FORWARD
#include "measure/verdict.h"
