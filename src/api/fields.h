// FORWARD
#include "api/program_call.h"
