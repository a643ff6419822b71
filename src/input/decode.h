// FORWARD
#include "input/image.h"
