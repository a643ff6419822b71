// FORWARD
#include "formats/record.h"
