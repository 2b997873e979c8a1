#include "sweep/search/gaussian_process.hpp"

#include <Eigen/Cholesky>
#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>

namespace gridfit::sweep {
namespace {

constexpr double kNoise = 0.001;
constexpr double kPriorWeight = 0.25;
/// Standard deviation of the prior on the logarithm of a weight.
constexpr double kLogWeightDeviation = 1;
constexpr double kWeightStep = 2;

}  // namespace

GaussianProcess::GaussianProcess(size_t features) : weights_(features, kPriorWeight) {}

double GaussianProcess::compute_covariance(const Point& a, const Point& b) const {
  double distance = 0;
  for (size_t i = 0; i < a.size(); ++i) distance += weights_[i] * std::min(1.0, std::abs(a[i] - b[i]));
  return std::exp(-distance);
}

double GaussianProcess::factorise() {
  const auto point_count = std::ssize(points_);
  factor_.resize(points_.size() * points_.size());
  Eigen::Map<Eigen::MatrixXd> factor(factor_.data(), point_count, point_count);
  for (Eigen::Index column = 0; column < point_count; ++column) {
    // The noise term keeps the matrix positive definite when points coincide.
    factor(column, column) = 1 + kNoise;
    for (Eigen::Index row = column + 1; row < point_count; ++row)
      factor(row, column) = compute_covariance(points_[row], points_[column]);
  }
  const Eigen::LLT<Eigen::Ref<Eigen::MatrixXd>> in_place(factor);
  whitened_ = scores_;
  variance_ = std::max(1e-12, whiten(whitened_) / point_count);
  double posterior = -factor.diagonal().array().log().sum();
  for (const double weight : weights_)
    posterior -= std::pow(std::log(weight / kPriorWeight) / kLogWeightDeviation, 2) / 2;
  return posterior - std::log(variance_) * point_count / 2;
}

double GaussianProcess::whiten(std::span<double> values) const {
  Eigen::Map<Eigen::VectorXd> vector(values.data(), std::ssize(values));
  Eigen::Map<const Eigen::MatrixXd>(factor_.data(), vector.size(), vector.size())
      .triangularView<Eigen::Lower>()
      .solveInPlace(vector);
  return vector.squaredNorm();
}

void GaussianProcess::fit(std::vector<Point> points, std::vector<double> scores, bool updates_weights) {
  points_ = std::move(points);
  scores_ = std::move(scores);
  mean_ = std::reduce(scores_.begin(), scores_.end()) / scores_.size();
  for (double& score : scores_) score -= mean_;
  double best = factorise();
  if (!updates_weights) return;
  for (double& weight : weights_) {
    const double previous_weight = weight;
    for (const double step : {kWeightStep, 1 / kWeightStep}) {
      weight = previous_weight * step;
      if (const double posterior = factorise(); posterior > best) {
        best = posterior;
        break;
      }
      weight = previous_weight;
    }
  }
  factorise();
}

Prediction GaussianProcess::predict(const Point& point) const {
  std::vector<double> covariances(points_.size());
  for (size_t i = 0; i < covariances.size(); ++i) covariances[i] = compute_covariance(point, points_[i]);
  const double standard_deviation = std::sqrt(variance_ * std::max(1e-9, 1 - whiten(covariances)));
  return {std::transform_reduce(covariances.begin(), covariances.end(), whitened_.begin(), mean_),
          standard_deviation};
}

double Prediction::compute_expected_improvement(double score) const {
  const double z = (mean - score) / standard_deviation;
  using namespace std::numbers;
  return standard_deviation * (z * std::erfc(-z / sqrt2) / 2 + std::exp(-z * z / 2) * inv_sqrtpi / sqrt2);
}

}  // namespace gridfit::sweep
