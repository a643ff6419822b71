#pragma once

#include "base/suggestion.h"  // IWYU pragma: export
