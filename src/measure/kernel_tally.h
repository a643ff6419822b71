// FORWARD
#include "measure/profile.h"
