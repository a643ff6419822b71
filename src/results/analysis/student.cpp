#include "results/analysis/student.h"

#include <cmath>

namespace cnnbench {
namespace {

// I_x(a, b) by its hypergeometric series (DLMF 8.17.8). Terms are positive, and fall quickly below the mean.
double regularized_beta(double x, double a, double b) {
  if (x <= 0) {
    return 0;
  }
  if (x > (a + 1) / (a + b + 2)) {
    return 1 - regularized_beta(1 - x, b, a);
  }
  double sum = 1;
  double term = 1;
  for (int n = 0; term > 1e-13 * sum; ++n) {
    term *= x * (a + b + n) / (a + 1 + n);
    sum += term;
  }
  const double log_beta = std::lgamma(a) + std::lgamma(b) - std::lgamma(a + b);
  return sum * std::exp(a * std::log(x) + b * std::log1p(-x) - log_beta) / a;
}

}  // namespace

double student_tails(double t, double freedom) {
  return regularized_beta(freedom / (freedom + t * t), freedom / 2, 0.5);
}

double student_critical(double tails, double freedom) {
  double low = 1e-3;
  double high = 1e9;
  while (high > low * (1 + 1e-7)) {
    const double middle = std::sqrt(low * high);
    (student_tails(middle, freedom) > tails ? low : high) = middle;
  }
  return high;
}

}  // namespace cnnbench
