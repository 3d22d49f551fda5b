#include "driver/measure.hpp"

#include <algorithm>
#include <cmath>
#include <sstream>
#include <stdexcept>

#include "driver/hardware.hpp"
#include "driver/report.hpp"

namespace bench {
namespace {

std::string request(const std::string& verb, const Task& task) {
  std::ostringstream text;
  text << verb << ' ' << task;
  return text.str();
}

// Gives the size of the task's result, followed by a sample of its elements.
std::vector<double> load(WorkerProcess& worker, int slot, const Task& task) {
  std::istringstream reply(worker.ask(request("load " + std::to_string(slot), task)));
  std::vector<double> values;
  for (std::string word; reply >> word;) values.push_back(std::strtod(word.c_str(), nullptr));
  return values;
}

Timer slot_timer(WorkerProcess& worker, int slot) {
  return [&worker, slot](std::int64_t calls) {
    return std::stod(worker.ask("time " + std::to_string(slot) + " " + std::to_string(calls)));
  };
}

void require_agreement(const std::vector<double>& own, const std::vector<double>& peer,
                       bool float64) {
  if (own[0] != peer[0]) throw std::runtime_error("the results differ in size");
  double scale = 0;
  for (std::size_t i = 1; i < peer.size(); ++i) scale = std::max(scale, std::abs(peer[i]));
  for (std::size_t i = 1; i < peer.size(); ++i) {
    if (std::abs(own[i] - peer[i]) <= scale * (float64 ? 1e-7 : 3e-4)) continue;
    std::ostringstream message;
    message << "the results differ: " << own[i] << " in place of " << peer[i];
    throw std::runtime_error(message.str());
  }
}

// The median seconds a call of each timer, from turns taken in rotation.
std::vector<double> medians(const std::vector<Timer>& timers, bool brief) {
  const double turn = brief ? 1e-3 : 4e-3;
  std::vector<std::int64_t> calls;
  double round = 0;
  for (const Timer& timer : timers) {
    // Finding the length of a turn is also the warm-up.
    std::int64_t count = 1;
    double seconds = timer(count);
    while (seconds < turn / 4) seconds = timer(count *= 4);
    calls.push_back(std::llround(std::ceil(static_cast<double>(count) * turn / seconds)));
    round += std::max(seconds, turn);
  }
  const int rounds = static_cast<int>(std::clamp((brief ? 0.02 : 0.6) / round, 3.0, 15.0)) | 1;
  std::vector<std::vector<double>> samples(timers.size());
  for (int i = 0; i < rounds; ++i) {
    for (std::size_t t = 0; t < timers.size(); ++t) {
      samples[t].push_back(timers[t](calls[t]) / static_cast<double>(calls[t]));
    }
  }
  std::vector<double> middles;
  for (std::vector<double>& times : samples) {
    std::sort(times.begin(), times.end());
    middles.push_back(times[times.size() / 2]);
  }
  return middles;
}

std::int64_t array_bytes(const Task& task) {
  return task.inputs[0].size() * (task.float64 ? 8 : 4);
}

// The loop at the limit that bounds the row; empty if there is none.
Timer hardware_timer(const Row& row) {
  const Task& task = row.task;
  if (row.in_cycles) return cycle_timer();
  if (row.cost.flops > 0) return flop_timer(task.float64, task.threads);
  if (row.cost.arrays_read == 0) return {};
  return stream_timer(array_bytes(task), row.cost.arrays_read, row.cost.arrays_written,
                      task.threads);
}

// `limit` is the seconds a call of the row's hardware timer.
void relate_to_hardware(const Row& row, double limit, Result& result) {
  const auto percent = [](double share) { return std::to_string(std::lround(100 * share)) + "%"; };
  if (row.in_cycles) {
    const double per_cycle = limit * static_cast<double>(row.task.inputs[0].size());
    result.remark = digits(result.own / per_cycle) + " cycles an element";
    if (result.other > 0) result.remark += "; libtorch " + digits(result.other / per_cycle);
  } else if (row.cost.flops > 0) {
    const double share = row.cost.flops * limit / result.own;
    result.remark = percent(share) + " of " + digits(1e-9 / limit) + " GFLOP/s";
    if (row.peak_target > 0 && share >= row.peak_target) result.verdict = Verdict::met;
  } else {
    const auto bytes = array_bytes(row.task) * (row.cost.arrays_read + row.cost.arrays_written);
    result.remark = percent(limit / result.own) + " of " +
                    digits(static_cast<double>(bytes) * 1e-9 / limit) + " GB/s";
  }
}

void measure_time(const Row& row, bool brief, Workers& workers, Result& result) {
  const std::vector<double> values = load(workers.xtape, 0, row.task);
  std::vector<Timer> timers = {slot_timer(workers.xtape, 0)};
  if (row.baseline) {
    const std::vector<double> baseline_values = load(workers.xtape, 1, *row.baseline);
    if (row.task.compiled) require_agreement(values, baseline_values, row.task.float64);
    timers.push_back(slot_timer(workers.xtape, 1));
  } else if (workers.torch.is_built()) {
    const std::vector<double> peer_values = load(workers.torch, 0, row.task);
    if (row.same_values) require_agreement(values, peer_values, row.task.float64);
    timers.push_back(slot_timer(workers.torch, 0));
  }
  const bool has_other = timers.size() == 2;
  const Timer hardware = hardware_timer(row);
  if (hardware) timers.push_back(hardware);

  const std::vector<double> seconds = medians(timers, brief);
  result.own = seconds[0];
  if (has_other) result.other = seconds[1];
  if (hardware) relate_to_hardware(row, seconds.back(), result);
}

// In a new process, where nothing that earlier rows left can be reused.
double peak_bytes(WorkerProcess& worker, const Task& task) {
  worker.end();
  return std::stod(worker.ask(request("memory", task)));
}

}  // namespace

Result measure(const Row& row, bool brief, Workers& workers) {
  Result result{row.name};
  result.target = row.target;
  try {
    if (row.memory) {
      result.own = peak_bytes(workers.xtape, row.task);
      if (workers.torch.is_built()) result.other = peak_bytes(workers.torch, row.task);
    } else {
      measure_time(row, brief, workers, result);
    }
  } catch (const std::runtime_error& error) {
    result.verdict = Verdict::failed;
    result.remark = error.what();
  }
  if (result.other == 0) return result;
  result.ratio = row.baseline ? result.own / result.other : result.other / result.own;
  if (row.target > 0 && result.verdict == Verdict::no_target) {
    const bool met = row.baseline ? result.ratio <= row.target : result.ratio >= row.target;
    result.verdict = met ? Verdict::met : Verdict::missed;
  }
  return result;
}

}  // namespace bench
