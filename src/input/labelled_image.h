// FORWARD
#include "input/preprocess.h"
