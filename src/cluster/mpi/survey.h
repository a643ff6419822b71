#pragma once

#include <mpi.h>

#include <string>

#include "cluster/mesh.h"

namespace cnnbench::cluster {

// Reads on after a member's name.
std::string mpi_error_text(int code);
// Throws that as a RunError, unless the code is MPI_SUCCESS.
void require_mpi(int code);

// As in "Open MPI v5.0.11". It works before MPI_Init.
std::string mpi_library_name();

// Tries out what the library does on this group. Every rank calls it.
CarrierFacts survey_ranks(MPI_Comm ranks, int rank, int size);

}  // namespace cnnbench::cluster
