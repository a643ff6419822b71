// FORWARD
#include "base/files.h"
