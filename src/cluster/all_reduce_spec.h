// FORWARD
#include "cluster/all_reduce.h"
