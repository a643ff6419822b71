// FORWARD
#include "input/dataset.h"
