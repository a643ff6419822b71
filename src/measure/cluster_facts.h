// FORWARD
#include "measure/facts.h"
