// FORWARD
#include "models/model.h"
