// The event files are read back by a decoder of this file's own.
#include "xtape/summary.hpp"

#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <cmath>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <iterator>
#include <numeric>
#include <thread>

#include "support/full_disk.hpp"
#include "support/testing.hpp"
#include "xtape/array.hpp"
#include "xtape/creation.hpp"
#include "xtape/derivatives.hpp"
#include "xtape/elementwise.hpp"
#include "xtape/names.hpp"

using namespace xtape;

namespace {

using Strings = std::vector<std::string>;

template <class T>
std::vector<T> unpack(const std::string& bytes) {
  std::vector<T> values(bytes.size() / sizeof(T));
  if (!values.empty()) std::memcpy(values.data(), bytes.data(), bytes.size());
  return values;
}

// Every occurrence of a field in a protocol buffer. An integer is given in decimal.
Strings fields(const std::string& message, std::uint64_t number) {
  std::size_t at = 0;
  const auto varint = [&] {
    std::uint64_t value = 0;
    for (int shift = 0;; shift += 7) {
      value |= std::uint64_t{message.at(at) & 0x7FU} << shift;
      if ((message[at++] & 0x80) == 0) return value;
    }
  };
  Strings found;
  while (at < message.size()) {
    const std::uint64_t key = varint(), wire = key & 7;
    const std::size_t size = wire == 0 ? 0 : wire == 1 ? 8 : wire == 5 ? 4 : varint();
    const std::string value = wire == 0 ? std::to_string(varint()) : message.substr(at, size);
    at += size;
    if (key >> 3 == number) found.push_back(value);
  }
  return found;
}

// Follows the first occurrence of each field inwards.
std::string field(std::string message, std::initializer_list<int> path) {
  for (const int number : path) message = fields(message, number).at(0);
  return message;
}

std::uint32_t masked_crc(const std::string& bytes) {
  std::uint32_t crc = ~0U;
  for (const unsigned char byte : bytes) {
    crc ^= byte;
    for (int bit = 0; bit < 8; ++bit) crc = (crc >> 1) ^ (crc % 2 * 0x82F63B78);
  }
  return (~crc >> 15 | ~crc << 17) + 0xA282EAD8;
}

struct Log {
  testing::TemporaryFolder folder;
  summary::Writer writer{folder.file("runs/first")};

  // The events after the opening one, with all the framing checked.
  Strings events() const {
    std::ifstream file(writer.path(), std::ios::binary);
    const std::string bytes(std::istreambuf_iterator<char>(file), {});
    std::size_t at = 0;
    const auto checked = [&](std::size_t size) {
      std::string part = bytes.substr(at, size);
      REQUIRE(unpack<std::uint32_t>(bytes.substr(at + size, 4)).at(0) == masked_crc(part));
      at += size + 4;
      return part;
    };
    Strings records;
    while (at < bytes.size()) records.push_back(checked(unpack<std::uint64_t>(checked(8)).at(0)));
    REQUIRE(field(records.at(0), {3}) == "brain.Event:2");
    return {records.begin() + 1, records.end()};
  }
  std::string last_value() const { return field(events().back(), {5, 1}); }
};

}  // namespace

TEST_CASE("scalars are readable as soon as they are written") {
  REQUIRE(masked_crc("123456789") == 0xC78AB0E5);
  Log log;
  CHECK(log.writer.path().find("runs/first/events.out.tfevents.") != std::string::npos);
  const NameScope scope("train");
  log.writer.add_scalar("loss", 0, 300);
  log.writer.add_scalar("rate\xFF", Variable(constant({{0.5}}, float16)), 301);
  const Strings events = log.events();
  REQUIRE(events.size() == 2);
  CHECK(field(events[0], {2}) == "300");
  CHECK(field(events[0], {5, 1, 1}) == "train/loss");
  CHECK(unpack<float>(field(events[0], {5, 1, 2})).at(0) == 0);
  CHECK(field(events[1], {5, 1, 1}) == "train/rate\uFFFD");
  CHECK(unpack<float>(field(events[1], {5, 1, 2})).at(0) == 0.5);

  CHECK_ERROR(ShapeError, "one element", log.writer.add_scalar("x", ones({2}), 0));
  CHECK_ERROR(TypeError, "complex", log.writer.add_scalar("x", ones({}, complex64), 0));
  CHECK_ERROR(ValueError, "tag", log.writer.add_scalar("", 1, 0));
  log.writer.flush();
  CHECK(log.events().size() == 2);
}

TEST_CASE("merge_all takes what this thread has logged") {
  Log log;
  summary::scalar("a", constant(1));
  summary::scalar("a", constant(2));
  summary::histogram("b", range(5));
  std::thread([] { summary::scalar("elsewhere", constant(3)); }).join();
  log.writer.add_summary(summary::merge_all(), 9);
  const Strings values = fields(field(log.events().at(0), {5}), 1);
  REQUIRE(values.size() == 2);
  CHECK(unpack<float>(field(values[0], {2})).at(0) == 2);
  CHECK(field(values[1], {1}) == "b");
  CHECK(summary::merge_all().empty());
}

TEST_CASE("recompute_grad logs once") {
  Log log;
  const auto logged = recompute_grad([&](const Tensors& xs) {
    summary::scalar("inner", xs[0]);
    log.writer.add_scalar("inner", xs[0], 0);
    return Tensors{square(xs[0])};
  });
  const Variable x(constant(3.0));
  GradientTape tape;
  const Tensor y = logged({x})[0];
  CHECK_FALSE(summary::merge_all().empty());
  CHECK_VALUES(tape.gradient(y, x), {6});
  CHECK(summary::merge_all().empty());
  CHECK(log.events().size() == 1);
}

TEST_CASE("a histogram counts every element in equal buckets") {
  Log log;
  const auto part = [&](int number) {
    return unpack<double>(field(log.last_value(), {5, number}));
  };
  log.writer.add_histogram("h", constant({30.0, 0.0, 0.5, 7.5}), 0);
  const std::vector<double> totals = {part(1)[0], part(2)[0], part(3)[0], part(4)[0], part(5)[0]};
  CHECK(totals == std::vector<double>{0, 30, 4, 38, 956.5});
  CHECK_TENSOR(constant(part(6)), range(1.0, 31.0), 1e-15);
  std::vector<double> counts(30);
  counts[0] = 2;
  counts[7] = counts[29] = 1;
  CHECK(part(7) == counts);

  for (const Tensor& x : {ones({3000}), constant({-1.7e308, 1.7e308}), constant({0.0, 5e-324})}) {
    log.writer.add_histogram("h", x, 0);
    counts = part(7);
    CHECK(std::accumulate(counts.begin(), counts.end(), 0.0) == x.size());
    for (const double limit : part(6)) CHECK(std::isfinite(limit));
  }
  log.writer.add_histogram("h", zeros({0}), 0);
  CHECK(part(3)[0] == 0);
  CHECK_ERROR(ValueError, "finite", log.writer.add_histogram("h", constant({1.F, NAN}), 0));
}

TEST_CASE("an image is a PNG file, the same from floats as from bytes") {
  Log log;
  log.writer.add_image("i", constant({{0, 51, 255}, {0, 255, 0}}, uint8), 0);
  const std::string image = field(log.last_value(), {4}), png = field(image, {4});
  CHECK(Strings{field(image, {1}), field(image, {2}), field(image, {3})} == Strings{"2", "3", "1"});
  CHECK(png.substr(0, 26) ==
        std::string("\x89PNG\r\n\x1A\n\0\0\0\rIHDR\0\0\0\3\0\0\0\2\x08\0", 26));
  CHECK(png.substr(png.size() - 8) == "IEND\xAE\x42\x60\x82");
  log.writer.add_image("i", transpose(constant({{0.F, -1.F}, {0.2F, 9.F}, {1.F, NAN}})), 0);
  CHECK(field(log.last_value(), {4, 4}) == png);

  CHECK_ERROR(ShapeError, "got [2, 2, 2]", log.writer.add_image("i", ones({2, 2, 2}), 0));
  CHECK_ERROR(ShapeError, "got [0, 2]", log.writer.add_image("i", ones({0, 2}), 0));
  CHECK_ERROR(TypeError, "int32", log.writer.add_image("i", ones({2, 2}, int32), 0));
}

TEST_CASE("text stays text") {
  Log log;
  log.writer.add_text("t", "# <b>\r\n*\u00E9*\r\xED\xA0\x80\n\xC3", 0);
  CHECK(field(log.last_value(), {9, 1, 1}) == "text");
  CHECK(field(log.last_value(), {8, 8}) ==
        "    # <b>\r\n    *\u00E9*\r    \uFFFD\uFFFD\uFFFD\n    \uFFFD");
}

TEST_CASE("a graph has unique names, grouped by scope, and edges between them") {
  Log log;
  const Variable w(ones({2, 3}), {"w:0"});
  GradientTape tape;
  CHECK_ERROR(ValueError, "recorded nothing", log.writer.add_graph(tape));
  {
    const NameScope scope("layer");
    const Tensor last = exp(exp(unstack(w)[1]));
  }
  log.writer.add_graph(tape);
  const Strings nodes = fields(field(log.events().at(0), {4}), 1);
  Strings lines;
  for (const std::string& node : nodes) {
    lines.push_back(field(node, {1}) + " = " + field(node, {2}));
    for (const std::string& input : fields(node, 3)) lines.back() += " " + input;
  }
  CHECK(lines == Strings{"layer/w_0 = Variable", "layer/Unpack = Unpack layer/w_0",
                         "layer/Exp = Exp layer/Unpack:1", "layer/Exp_1 = Exp layer/Exp"});
  CHECK(field(nodes.back(), {5, 1}) == "_output_shapes");
  CHECK(field(nodes.back(), {5, 2, 1, 7, 2, 1}) == "3");
}

TEST_CASE("a write that fails throws, and leaves the log readable") {
  Log log;
  log.writer.add_scalar("before", 1, 0);
  const std::string message = testing::message_of<IoError>([&] {
    const testing::FullDisk full;
    log.writer.add_text("t", std::string(5000, 'x'), 1);
  });
  CHECK(message.find("add_text: cannot write to " + log.writer.path()) == 0);
  log.writer.add_scalar("after", 2, 2);
  CHECK(log.events().size() == 2);
  CHECK_ERROR(IoError, "cannot make the folder", summary::Writer(log.writer.path() + "/inside"));
}

TEST_CASE("threads may share a Writer") {
  Log log;
  const auto write = [&] {
    for (int step = 0; step < 100; ++step) log.writer.add_scalar("x", step, step);
  };
  std::thread other(write);
  write();
  other.join();
  CHECK(log.events().size() == 200);
}

TEST_CASE("a Writer that was moved from refuses every use") {
  Log log;
  summary::Writer taker = std::move(log.writer);
  const GradientTape tape;
  CHECK_ERROR(ValueError, "moved from", log.writer.add_summary({}, 0));
  CHECK_ERROR(ValueError, "moved from", log.writer.add_scalar("x", 1, 0));
  CHECK_ERROR(ValueError, "moved from", log.writer.add_histogram("x", ones({2}), 0));
  CHECK_ERROR(ValueError, "moved from", log.writer.add_image("x", ones({2, 2}), 0));
  CHECK_ERROR(ValueError, "moved from", log.writer.add_text("x", "y", 0));
  CHECK_ERROR(ValueError, "moved from", log.writer.add_graph(tape));
  CHECK_ERROR(ValueError, "moved from", log.writer.flush());
  CHECK_ERROR(ValueError, "moved from", log.writer.path());
  log.writer = std::move(taker);
  log.writer.add_scalar("x", 1, 0);
  CHECK(log.events().size() == 1);
}

TEST_CASE("values are logged while a thread or the program ends") {
  static summary::Writer* writer = nullptr;
  static const auto log_last = [] {
    summary::scalar("late", constant(2.0F));
    writer->add_summary(summary::merge_all(), 0);
  };
  struct LogsLast {
    ~LogsLast() { log_last(); }
  };
  Log log;
  writer = &log.writer;

  pthread_key_t key{};
  pthread_key_create(&key, [](void* /*unused*/) { log_last(); });
  std::thread([&] {
    thread_local const LogsLast logs_last;
    pthread_setspecific(key, &log);
    summary::scalar("early", constant(1.0F));
  }).join();
  pthread_key_delete(key);
  REQUIRE(log.events().size() == 2);
  CHECK(fields(field(log.events()[0], {5}), 1).size() == 2);

  const pid_t child = fork();
  if (child == 0) {
    std::atexit([] {  // as a global's destructor, it runs after those of every thread_local
      log_last();
      _exit(0);
    });
    summary::scalar("early", constant(1.0F));
    std::exit(1);
  }
  int status = -1;
  waitpid(child, &status, 0);
  CHECK(status == 0);
  REQUIRE(log.events().size() == 3);
  CHECK(fields(field(log.events()[2], {5}), 1).size() == 2);
}

TEST_CASE("children forked in the middle of a write share the Writer") {
  Log log;
  log.writer.add_text("parent", "first", 0);
  std::atomic<bool> done{false};
  std::size_t written = 1;
  std::thread busy([&] {
    for (; !done && written < 20'000; ++written) log.writer.add_scalar("parent", 1, 0);
  });
  constexpr std::size_t children = 20;
  for (std::size_t i = 0; i < children; ++i) {
    const pid_t child = fork();
    if (child == 0) {
      alarm(60);
      log.writer.add_text("child", "here", 0);
      _exit(0);
    }
    int status = -1;
    waitpid(child, &status, 0);
    CHECK(status == 0);
  }
  done = true;
  busy.join();
  CHECK(log.events().size() == written + children);
}
