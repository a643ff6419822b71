#pragma once

namespace cnnbench {

// Student's t distribution, for any positive degrees of freedom.

double student_tails(double t, double freedom);         // the chance of a value further from 0 than t
double student_critical(double tails, double freedom);  // its inverse

}  // namespace cnnbench
