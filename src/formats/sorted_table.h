// FORWARD
#include "formats/tensor_bundle.h"
