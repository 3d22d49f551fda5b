#include "common/worker.hpp"

#include <algorithm>
#include <chrono>
#include <iostream>
#include <limits>
#include <map>
#include <sstream>
#include <stdexcept>

namespace bench {
namespace {

class Worker {
 public:
  explicit Worker(Library& library) : library_(library) {}

  std::string answer(std::istream& request) {
    std::string verb;
    request >> verb;
    if (verb == "about") return library_.about();
    if (verb == "load") return load(request);
    if (verb == "time") return time(request);
    if (verb == "memory") return memory(request);
    throw std::runtime_error("unknown request: " + verb);
  }

 private:
  struct Slot {
    int threads = 1;
    Work work;
  };

  std::string load(std::istream& request) {
    int index = 0;
    Task task;
    request >> index >> task;
    slots_.erase(slots_.lower_bound(index), slots_.end());
    library_.use_threads(task.threads);
    const Slot& slot = slots_[index] = {task.threads, library_.prepare(task)};
    slot.work.run(task.calls_before_check);

    const std::vector<double> values = slot.work.result();
    // A prime count does not fall in step with the rows.
    const std::size_t samples = std::min<std::size_t>(values.size(), 251);
    std::ostringstream reply;
    reply.precision(std::numeric_limits<double>::max_digits10);
    reply << values.size();
    for (std::size_t i = 1; i <= samples; ++i) {
      reply << ' ' << values[i * values.size() / samples - 1];
    }
    return reply.str();
  }

  std::string time(std::istream& request) {
    int index = 0;
    std::int64_t calls = 0;
    request >> index >> calls;
    const Slot& slot = slots_.at(index);
    library_.use_threads(slot.threads);
    // The other worker has had the caches since.
    slot.work.run(calls == 1 ? 0 : 1 + calls / 8);
    const auto start = std::chrono::steady_clock::now();
    slot.work.run(calls);
    std::ostringstream reply;
    reply << std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
    return reply.str();
  }

  std::string memory(std::istream& request) {
    Task task;
    request >> task;
    slots_.clear();
    library_.use_threads(task.threads);
    library_.count_memory();
    const Work work = library_.prepare(task);
    library_.reset_peak();
    work.run(task.calls_before_check + 1);
    return std::to_string(library_.peak_bytes());
  }

  Library& library_;
  std::map<int, Slot> slots_;
};

}  // namespace

void serve(Library& library) {
  Worker worker(library);
  for (std::string line; std::getline(std::cin, line);) {
    std::istringstream request(line);
    std::string reply;
    try {
      reply = "ok " + worker.answer(request);
    } catch (const std::exception& error) {
      reply = std::string("error ") + error.what();
    }
    std::cout << reply.substr(0, reply.find('\n')) << std::endl;
  }
}

}  // namespace bench
