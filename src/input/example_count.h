// FORWARD
#include "input/data_files.h"
