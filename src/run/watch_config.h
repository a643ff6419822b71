// FORWARD
#include "run/run_config.h"
