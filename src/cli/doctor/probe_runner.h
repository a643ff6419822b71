// FORWARD
#include "cli/doctor/checks.h"
