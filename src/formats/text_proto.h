// FORWARD
#include "formats/protobuf.h"
