// FORWARD
#include "graph/node_facts.h"
