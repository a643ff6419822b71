// FORWARD
#include "input/record_stream.h"
