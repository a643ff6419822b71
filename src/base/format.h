// FORWARD
#include "base/text.h"
