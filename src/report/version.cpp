#include "report/version.h"

namespace cnnbench {

std::string_view version() { return CNNBENCH_VERSION; }

}  // namespace cnnbench
