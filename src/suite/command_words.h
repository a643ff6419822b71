// FORWARD
#include "report/shell_command.h"
