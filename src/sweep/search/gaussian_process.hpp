#pragma once

#include <span>
#include <vector>

namespace gridfit::sweep {

/// A normal distribution of a score.
struct Prediction {
  double mean = 0;
  double standard_deviation = 0;

  /// The expected improvement over `score`.
  double compute_expected_improvement(double score) const;
};

/// A Gaussian process with an exponential kernel and one learned weight per feature.
class GaussianProcess {
 public:
  using Point = std::vector<double>;

  explicit GaussianProcess(size_t features);

  /// `updates_weights` also optimises the feature weights, which costs several factorisations per feature.
  void fit(std::vector<Point> points, std::vector<double> scores, bool updates_weights);
  Prediction predict(const Point& point) const;
  /// The kernel function, from 0 to 1.
  double compute_covariance(const Point& a, const Point& b) const;

 private:
  /// Returns the log posterior of the weights.
  double factorise();
  /// Multiplies `values` by the factor's inverse, and returns their squared norm.
  double whiten(std::span<double> values) const;

  std::vector<double> weights_;
  std::vector<Point> points_;
  std::vector<double> scores_;  ///< with `mean_` subtracted
  std::vector<double> factor_;  ///< the covariance's lower Cholesky factor, column-major
  std::vector<double> whitened_;
  double variance_ = 1;
  double mean_ = 0;
};

}  // namespace gridfit::sweep
