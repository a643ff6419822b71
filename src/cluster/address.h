// FORWARD
#include "cluster/join.h"
