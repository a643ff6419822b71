// FORWARD
#include "cli/help.h"
