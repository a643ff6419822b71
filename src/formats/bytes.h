// FORWARD
#include "formats/input_file.h"
