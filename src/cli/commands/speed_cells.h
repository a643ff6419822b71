#pragma once

#include <string>

#include "report/text_table.h"
#include "results/stored/stored_result.h"

namespace cnnbench {

// Five columns that sum up the trials of one case, of which the first is its name.
TableRow speed_heading(const std::string& name);
TableRow speed_cells(const std::string& name, const StoredResults& trials);

}  // namespace cnnbench
