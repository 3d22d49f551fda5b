// Formulas that read the same in both libraries.
#pragma once

#include <vector>

namespace bench {

constexpr int attention_heads = 4;

template <class Tensor>
Tensor tanh_chain(const Tensor& x, const Tensor& b) {
  Tensor y = x;
  for (int round = 0; round < 100; ++round) y = tanh(y * b + x);
  return y;
}

/// The time derivative of a quadrotor's position, velocity, Euler angles and body rates, given its
/// thrust and three torques.
template <class Tensor>
std::vector<Tensor> quadrotor_rates(const Tensor& state, const Tensor& control) {
  const Tensor roll = state[6], pitch = state[7], yaw = state[8];
  const Tensor p = state[9], q = state[10], r = state[11];
  const Tensor sin_roll = sin(roll), cos_roll = cos(roll);
  const Tensor sin_pitch = sin(pitch), cos_pitch = cos(pitch);
  const Tensor sin_yaw = sin(yaw), cos_yaw = cos(yaw);
  const Tensor lift = control[0] / 1.3;
  const Tensor turn = q * sin_roll + r * cos_roll;
  return {state[3],
          state[4],
          state[5],
          lift * (cos_roll * sin_pitch * cos_yaw + sin_roll * sin_yaw),
          lift * (cos_roll * sin_pitch * sin_yaw - sin_roll * cos_yaw),
          lift * cos_roll * cos_pitch - 9.81,
          p + turn * sin_pitch / cos_pitch,
          q * cos_roll - r * sin_roll,
          turn / cos_pitch,
          (control[1] - q * r * 0.018) / 0.02,
          (control[2] + p * r * 0.02) / 0.022,
          (control[3] - p * q * 0.002) / 0.04};
}

/// One Euler step of the quadrotor.
template <class Tensor>
Tensor quadrotor_step(const Tensor& state, const Tensor& control) {
  return state + stack(quadrotor_rates(state, control)) * 0.01;
}

}  // namespace bench
